//go:build unix

package artifact

import (
	"context"
	"os/exec"
	"syscall"
)

// limits give each tool 2 GiB of data, files of 2^19 blocks, two minutes of processor
// time and no core file. A few lines of Go can make the compiler want more of each than
// the machine has. A limit that cannot be set is lower already, or unknown to the system.
const limits = `{ ulimit -d 2097152; ulimit -f 524288; ulimit -t 120; ulimit -c 0; } 2>/dev/null; exec "$0" "$@"`

// bounded returns a command under limits, which ends with its children when the context does.
func bounded(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", limits, program}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command
}
