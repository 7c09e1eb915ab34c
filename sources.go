// Package doorbell holds the parts of this repository that an installed command hands to
// the author of a driver. It is at the root because go:embed reaches only downwards.
package doorbell

import (
	"embed"
	"io/fs"
)

//go:embed device/nvme/*.go mediator/driver/*.go mediator/driver/guest/*.go
//go:embed docs/confinement.md docs/drivers.md docs/gate.md docs/spec.md docs/speed.md docs/wire.md corpus/drivers/c/doorbell.h
var sources embed.FS

// Sources returns the Go helper, the C header and the pages on writing a driver, under the
// paths that they have in the repository.
func Sources() fs.FS { return sources }
