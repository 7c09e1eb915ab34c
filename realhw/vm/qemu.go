//go:build linux

package vm

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const consoleBytes = 8 << 10

// boot runs QEMU from start to exit.
func (m *machine) boot(ctx context.Context) (Result, error) {
	// QEMU dies with the thread that started it, so that it cannot outlive us.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	power, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	var console consoleTail
	qemu, channel, err := m.start(power, &console)
	if err != nil {
		return Result{}, err
	}
	defer channel.Close()

	watchdog := startWatchdog(m.config, kill)
	defer watchdog.stop()
	r := &receiver{config: m.config, heard: watchdog.heard, cut: func() { kill(nil) }, stall: func() { m.stalled.Store(true) }}
	r.started = func() { watchdog.commandStarted(len(r.Outputs)) }

	if err = r.receive(channel); err != nil {
		kill(err)
	} else if !r.Cut {
		// On SIGTERM, QEMU flushes its drives.
		watchdog.awaitExit()
		_ = qemu.Process.Signal(syscall.SIGTERM) // Wait tells if it has gone already
	}
	if exit := qemu.Wait(); exit != nil && !r.Cut {
		fmt.Fprintf(&console, "\nQEMU: %v\n", exit)
		err = cmp.Or(err, exit)
	}
	r.Console = console.String()
	switch {
	case err == nil:
		return r.Result, nil
	case ctx.Err() != nil:
		return r.Result, context.Cause(ctx)
	case len(r.Outputs) == 0 && refusedOption(r.Console) != nil:
		return r.Result, refusedOption(r.Console)
	}
	return r.Result, &GuestError{Cause: cmp.Or(context.Cause(power), err), Console: r.Console}
}

// start returns QEMU, which gets SIGKILL when power ends, and the guest's channel.
func (m *machine) start(power context.Context, console *consoleTail) (*exec.Cmd, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "channel"), os.NewFile(uintptr(ends[1]), "channel")
	defer theirs.Close()
	qemu := exec.CommandContext(power, m.qemu, m.arguments...)
	qemu.Dir, qemu.Stdout, qemu.Stderr, qemu.ExtraFiles = m.folder, console, console, []*os.File{theirs}
	if remote := m.config.Remote; remote != nil {
		qemu.ExtraFiles = append(qemu.ExtraFiles, remote.Device, remote.Interrupts)
	}
	// In a process group of its own, it does not take a terminal's Ctrl-C for a shutdown.
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	stdin, err := qemu.StdinPipe()
	if err == nil {
		err = qemu.Start()
	}
	if err != nil {
		ours.Close()
		return nil, nil, err
	}
	go nudge(stdin)
	return qemu, ours, nil
}

// nudge wakes QEMU's main loop again and again, until QEMU has gone. On a busy host, that loop of QEMU 7.2
// can sleep through the timer of an idle guest, which then never wakes. Any input mends that, and the
// multiplexer drops this one: its escape key, and then a key that means nothing.
func nudge(stdin io.Writer) {
	const interval, ignoredKeys = 250 * time.Millisecond, "\x01 "
	for err := error(nil); err == nil; _, err = io.WriteString(stdin, ignoredKeys) {
		time.Sleep(interval)
	}
}

// consoleTail keeps the end of what is written to it.
type consoleTail struct{ kept []byte }

func (t *consoleTail) Write(data []byte) (int, error) {
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(0, len(t.kept)-consoleBytes):]
	return len(data), nil
}

func (t *consoleTail) String() string {
	return strings.ToValidUTF8(strings.ReplaceAll(string(t.kept), "\r", ""), "?")
}
