//go:build !linux || !(amd64 || arm64)

package process

import (
	"runtime"

	"github.com/doorbell/doorbell/mediator/confine"
)

func runTrampoline() int { return 1 }

func load([]byte, Config) (confine.Program, error) {
	return nil, unavailable("an executable runs only on Linux for amd64 or arm64, and this is %s for %s; build the driver to WebAssembly", runtime.GOOS, runtime.GOARCH)
}
