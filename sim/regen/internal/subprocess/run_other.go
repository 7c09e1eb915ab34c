//go:build !unix

package subprocess

import (
	"context"
	"errors"
	"fmt"
)

// Run needs process groups.
func Run(context.Context, Command) (status int, err error) {
	return 0, fmt.Errorf("running a command needs a Unix system: %w", errors.ErrUnsupported)
}
