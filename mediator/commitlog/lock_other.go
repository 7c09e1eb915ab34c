//go:build !unix || aix || solaris

package commitlog

import (
	"errors"
	"os"
)

func lock(*os.File) error {
	return os.NewSyscallError("flock", errors.ErrUnsupported)
}
