//go:build !unix

package artifact

import (
	"context"
	"errors"
	"os/exec"
)

func bounded(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Err = errors.New("a build's memory can be bounded only on Unix")
	return command
}
