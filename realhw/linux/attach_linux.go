package linux

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/realhw/linux/internal/proxy"
	"github.com/doorbell/doorbell/realhw/vm"
)

const (
	// stepTime leaves a command in the device for long enough that others overtake it. Go's own timers take a millisecond.
	stepTime = 50 * time.Microsecond
	// idleStepTime is how often a command that is being kept waiting is looked at.
	idleStepTime = 100 * time.Millisecond
)

// attach powers the drive on, and serves one QEMU from goroutines of its own until detach. They report an error to fail.
func (d *drive) attach(fail func(error)) (remote *vm.Remote, detach func(), err error) {
	device, theirDevice, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	interrupts, theirInterrupts, err := socketPair()
	if err != nil {
		return nil, nil, errors.Join(err, device.Close(), theirDevice.Close())
	}
	d.powerOn()
	ctx, stop := context.WithCancel(context.Background())
	var stepping, serving sync.WaitGroup
	check := func(err error) {
		if err != nil {
			fail(err)
		}
	}
	stepping.Go(func() { d.executeCommands(ctx) })
	serving.Go(func() { check(proxy.Serve(device, d)) })
	serving.Go(func() { check(d.sendInterrupts(ctx, proxy.NewInterrupter(interrupts))) })
	return &vm.Remote{Device: theirDevice, Interrupts: theirInterrupts}, func() {
		// A command must not run once the guest's memory has gone, or the driver would be blamed for that.
		stop()
		stepping.Wait()
		_ = errors.Join(device.Close(), interrupts.Close(), theirDevice.Close(), theirInterrupts.Close()) // nothing is left to say on them
		serving.Wait()
	}, nil
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket")
	defer file.Close()
	connection, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return connection.(*net.UnixConn), theirs, nil
}

func (d *drive) executeCommands(ctx context.Context) {
	for ctx.Err() == nil {
		if d.step(time.Since(d.recent.started)) {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: stepTime.Nanoseconds()}, nil) // a shorter sleep is as good
			continue
		}
		select {
		case <-d.work:
		case <-time.After(idleStepTime):
		case <-ctx.Done():
		}
	}
}

func (d *drive) sendInterrupts(ctx context.Context, interrupter *proxy.Interrupter) error {
	for {
		select {
		case <-d.interrupts:
		case <-ctx.Done():
			return nil
		}
		for message, ok := d.takeMessage(); ok; message, ok = d.takeMessage() {
			if err := interrupter.Send(message.Address, message.Data); err != nil {
				return err
			}
		}
	}
}
