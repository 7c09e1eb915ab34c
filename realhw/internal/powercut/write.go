package powercut

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

const (
	// Depth is the most commands that are kept in flight. A drive may allow fewer.
	Depth = driver.MaxSlots
	// afterCutTimeout is how long the drive may go on answering after the cut command has returned.
	afterCutTimeout = 5 * time.Second
	// After commandTimeout with no completion, the drive has stopped answering.
	commandTimeout = 5 * time.Second
	// fadeTime is how long the registers may go on working after the last completion, as the power fades.
	fadeTime = time.Second
	// interruptGrace is how long the cut command is waited for after an interrupt, in real time.
	interruptGrace = 2 * time.Second
)

var (
	// ErrMissed says that the drive did not lose power while writes were in flight.
	ErrMissed = errors.New("the cut did not strike during writes")
	errCapped = fmt.Errorf("%w: the cap on bytes written was reached first; raise it with --max-written", ErrMissed)
	// ErrAbandoned says that the cut command is still running, so the drive must not be opened again.
	ErrAbandoned = errors.New("it was interrupted, and the cut command is left running so that it can bring the power back")
)

// RecordName is the path of a cut's record below the output folder. Cuts count from 1.
func RecordName(cycle int) string { return fmt.Sprintf("power-cuts/%03d.log", cycle) }

// WriteOptions configures one write phase.
type WriteOptions struct {
	// Seed draws the requests. An odd one tests FUA, and an even one tests flushes.
	Seed uint64
	// StartsAfresh ignores what earlier cuts have left in the window.
	StartsAfresh bool
	// Record gets the commit log. It is synced just before the cut, and when the drive has stopped.
	Record commitlog.Storage
	// SyncDuringCut goes on syncing it after that, for a cut that takes this machine down too.
	SyncDuringCut bool
	DistrustFUA   bool
	// BeforeCut may prevent the cut by returning an error.
	BeforeCut func() error
	// Cut takes the power away, and returns when it is back. It runs in a goroutine of its own.
	Cut func(context.Context) error
	// Stall is set in the rig, where Cut ends this process. It asks that the drive soon complete no more commands.
	Stall func() error
	// TakeFailures reports and describes the commands that the drive has failed since BeforeCut. It is called only if the cut missed.
	TakeFailures func() string
}

// watchedLog notes the two troubles that stop writes without being a sign of a cut: an error of the log, and a failed command.
type watchedLog struct {
	commitlog.Log
	err error
	// failures counts the commands that the drive answered with an error.
	failures uint64
}

func (l *watchedLog) Append(record *commitlog.Record) error {
	if record.Kind == commitlog.Outcome && record.Status != uint16(nvme.StatusSuccess) {
		l.failures++
	}
	err := l.Log.Append(record)
	l.err = cmp.Or(l.err, err)
	return err
}

// cutWriter keeps the queue full until the drive stops answering.
type cutWriter struct {
	WriteOptions
	ctx      context.Context
	drive    *drive.Drive
	requests *generator
	recorder recorder
	log      watchedLog
	power    powerWatch
	mediator *mediator.Mediator
	port     *mediator.Port
	host     *mediator.Host

	acknowledged             uint64
	cutDone                  chan error
	cutStarted, cutReturned  bool
	cutErr                   error
	cutReturnedAt, lastAckAt time.Duration
	// kernelIsRemoving says that the kernel was waiting for the device to be closed, when we last looked.
	kernelIsRemoving bool
	lookedAt         time.Duration
}

// Write prepares the window, and then writes until the drive stops answering. It returns no error if
// that happened after the cut was asked for. Once it has asked for the cut, it leaves the drive disconnected.
func Write(ctx context.Context, d *drive.Drive, options WriteOptions) (Signs, error) {
	guards, l := d.NewPattern(), newLayout(d.Promised(), d.TestArea)
	region, err := prepare(d, l, guards, options.StartsAfresh)
	if d.Meter.Capped {
		return Signs{}, errCapped
	} else if err != nil {
		return Signs{}, err
	}
	w := &cutWriter{
		WriteOptions: options, ctx: ctx, drive: d, power: powerWatch{Fence: d.Fence}, cutDone: make(chan error, 1),
		requests: newGenerator(options.Seed, l, header{guards.Execution, recordVersion, region, fingerprint(d)}, guards.BlockBytes),
		recorder: recorder{below: options.Record, syncsAlways: options.SyncDuringCut},
	}
	w.log.Log = commitlog.New(&w.recorder, commitlog.SyncNever)
	w.mediator, err = mediator.Open(mediator.Config{
		Bus: &w.power, Clock: d.Clock, Log: &w.log, Namespace: d.Geometry.Namespace, DistrustFUA: w.DistrustFUA,
		Limits: mediator.Limits{Depth: Depth, CommandTimeout: commandTimeout},
	})
	if err != nil {
		return Signs{}, err
	}
	w.port = w.mediator.Attach()
	w.host = mediator.NewHost(w.port, reference.New())
	err = w.run()
	// A drive without power cannot be halted. Closing the device ends its mappings.
	_ = w.mediator.Close()
	if syncErr := w.recorder.Sync(); syncErr != nil {
		err = fmt.Errorf("writing the record: %w", syncErr)
	}
	if w.cutStarted {
		err = errors.Join(w.excuseFailures(err), w.awaitCut())
	}
	if w.cutErr != nil {
		err = fmt.Errorf("the cut command: %w", w.cutErr)
	}
	if err != nil && w.log.err == nil && w.recorder.err == nil {
		err = errors.Join(err, w.log.Append(&commitlog.Record{Kind: commitlog.Start}), w.recorder.Sync())
	}
	return Signs{Registers: w.power.sign}, err
}

// excuseFailures deals with the commands that failed after the cut was asked for, as they
// may when the power fades. If the cut struck, [Record.FailuresVerdict] decides what they mean.
func (w *cutWriter) excuseFailures(missed error) error {
	if missed == nil {
		w.drive.Meter.TakeFailures()
	} else if failures := w.TakeFailures(); failures != "" {
		return fmt.Errorf("%w; meanwhile %s", missed, failures)
	}
	return missed
}

// awaitCut waits for the cut command. It closes the device first, because a command that makes
// the kernel remove it, such as a write to the slot's power file, cannot end while we hold it.
func (w *cutWriter) awaitCut() error {
	err := w.drive.Disconnect()
	if w.cutReturned {
		return err
	}
	select {
	case w.cutErr = <-w.cutDone:
	case <-w.ctx.Done():
		select {
		case w.cutErr = <-w.cutDone:
		case <-time.After(interruptGrace):
			return errors.Join(err, ErrAbandoned)
		}
	}
	return err
}

func (w *cutWriter) run() error {
	if err := w.writeUntilDue(); err != nil {
		return err
	}
	if w.Stall != nil {
		return w.cutStalledDrive()
	}
	w.cutStarted = true
	// An interrupt must not leave the power off.
	go func() { w.cutDone <- w.Cut(context.WithoutCancel(w.ctx)) }()
	for {
		if err := w.checkCut(); err != nil {
			return err
		}
		switch err := w.step(); {
		case err == nil:
		case w.log.err != nil || w.recorder.err != nil:
			return fmt.Errorf("writing the record: %w", err)
		default:
			return w.confirmStop()
		}
	}
}

// writeUntilDue returns when the cut should come, with the record synced and the queue full.
func (w *cutWriter) writeUntilDue() error {
	for w.acknowledged < w.requests.cutAfter {
		if err := w.checkCut(); err != nil {
			return err
		}
		if err := w.step(); err != nil {
			return err
		}
	}
	if err := w.recorder.Sync(); err != nil {
		return err
	}
	// The drive has worked the queue off meanwhile.
	if err := w.step(); err != nil {
		return err
	}
	return w.BeforeCut()
}

// confirmStop tells a drive that stalls from one that loses power. After a stall the cut
// could still come, but it would find the drive idle, with all the time to empty its cache.
func (w *cutWriter) confirmStop() error {
	for deadline := w.drive.Clock.Now() + fadeTime; w.power.sign == "" && w.drive.Clock.Now() < deadline; w.drive.Clock.Sleep(fadeTime / 100) {
		w.power.ReadRegister(nvme.RegCC)
	}
	if err := w.checkCut(); err != nil || w.power.sign != "" || w.cutReturned {
		return err
	}
	return fmt.Errorf("%w: the drive stopped answering while it still had power; check that the cut command cuts every power rail at once", ErrMissed)
}

// checkCut polls the cut command, and returns an error if the cut can no longer strike during writes.
func (w *cutWriter) checkCut() error {
	select {
	case w.cutErr = <-w.cutDone:
		w.cutReturned, w.cutReturnedAt = true, w.drive.Clock.Now()
	default:
	}
	switch {
	case w.cutErr != nil:
		return w.cutErr
	case w.ctx.Err() != nil:
		return fmt.Errorf("%w: it was interrupted", ErrMissed)
	case w.drive.Meter.Capped:
		return errCapped
	case w.cutReturned && w.lastAckAt > w.cutReturnedAt+afterCutTimeout:
		return fmt.Errorf("%w: the drive was still answering %v after the cut command returned; check that the command cuts this drive's power", ErrMissed, afterCutTimeout)
	case w.cutStarted && w.lastAckAt > w.lookedAt+fadeTime:
		// The kernel also removes a drive that has lost power, but that one does not go on answering.
		if w.kernelIsRemoving {
			return fmt.Errorf("%w: the cut command has the kernel remove the device first, which waits until the writes have stopped; use a switch outside the kernel", ErrMissed)
		}
		w.kernelIsRemoving, w.lookedAt = w.drive.KernelIsRemoving(), w.lastAckAt
	}
	return nil
}

// step collects what has ended, and leaves the queue full. An error is the first sign of trouble.
func (w *cutWriter) step() error {
	if err := w.mediator.Poll(); err != nil {
		return err
	}
	if err := w.collect(); err != nil {
		return err
	}
	// Requests that were waiting take the free slots at once. Making the data of new ones takes longer.
	if err := w.runDriver(); err != nil {
		return err
	}
	wanted := 2 * uint64(w.mediator.Geometry().Depth)
	if w.acknowledged == 0 {
		wanted = 1 // the header must come first in the record
	}
	for w.requests.drawn-w.acknowledged < wanted {
		if err := w.mediator.Submit(w.requests.next(), w.port); err != nil {
			return err
		}
	}
	if err := w.runDriver(); err != nil {
		return err
	}
	return w.recorder.keepUp()
}

// runDriver lets the driver send all that it can.
func (w *cutWriter) runDriver() error {
	for {
		if worked, err := w.host.Step(); !worked || err != nil {
			return err
		}
	}
}

func (w *cutWriter) collect() error {
	for result, ok := w.mediator.Collect(); ok; result, ok = w.mediator.Collect() {
		if result.Outcome != mediator.OK {
			// A drive that answers, even with an error, still has power.
			if !w.cutStarted || w.log.failures == 0 {
				return fmt.Errorf("a request ended as %v before the cut", result.Outcome)
			}
			w.log.failures--
		}
		w.requests.ended(result.Request)
		w.acknowledged, w.lastAckAt = w.acknowledged+1, w.drive.Clock.Now()
	}
	return nil
}
