//go:build unix

package subprocess

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// killDelay is how long a command has between SIGTERM and SIGKILL, in which a
// container's client can pass the signal on.
const killDelay = 2 * time.Second

// groupLeaderScript runs as the leader of the command's process group, and kills the group when
// its stdin closes. That happens however our own process ends, even by SIGKILL.
const groupLeaderScript = `trap '' TERM HUP INT; echo; read -r line; kill -s KILL 0`

// Run returns the command's exit status, or -1 if a signal ended it. The error is
// [ErrTimeout], [ErrFlood], the context's, or why the command could not be run.
func Run(ctx context.Context, c Command) (status int, err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer time.AfterFunc(c.Timeout, func() { end(ErrTimeout) }).Stop()

	group, release, err := startGroupLeader()
	if err != nil {
		return 0, err
	}
	defer release()
	mark := "DOORBELL_SUBPROCESS_" + rand.Text() + "=1"
	defer killMarked(mark)

	output := &boundedWriter{c.Output, c.MaxOutputBytes, end}
	command := exec.CommandContext(ctx, "/bin/sh", "-c", c.Line)
	command.Env = slices.Concat(os.Environ(), c.Env, []string{mark})
	command.Stdin, command.Stdout, command.Stderr = c.Stdin, output, output
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	command.Cancel = func() error { return syscall.Kill(-group, syscall.SIGTERM) }
	command.WaitDelay = killDelay
	err = command.Run()

	switch _, exited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err == nil || exited || errors.Is(err, exec.ErrWaitDelay):
		return command.ProcessState.ExitCode(), nil
	}
	return 0, err
}

func startGroupLeader() (group int, release func(), err error) {
	groupLeader := exec.Command("/bin/sh", "-c", groupLeaderScript)
	groupLeader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, inputErr := groupLeader.StdinPipe() // The command holds it open until Wait.
	ready, outputErr := groupLeader.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return 0, nil, err
	}
	if err := groupLeader.Start(); err != nil {
		return 0, nil, err
	}
	release = func() {
		// Until the leader is waited for, no other group can have its number.
		_ = syscall.Kill(-groupLeader.Process.Pid, syscall.SIGKILL)
		_ = groupLeader.Wait()
	}
	if _, err := io.ReadFull(ready, make([]byte, 1)); err != nil {
		release()
		return 0, nil, err
	}
	return groupLeader.Process.Pid, release, nil
}
