package powercut

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

const (
	// Depth is the number of requests that are kept in flight.
	Depth            = 8
	maxRequestBlocks = 8
	// When FUA is being tested, the last unflushedRequests before the cut include no flush.
	unflushedRequests = 48
	// syncRequests is how many requests the record may lag behind, with [WriteOptions.SyncDuringCut].
	// The last writes matter most, because they are still in the drive's cache.
	syncRequests = 16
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
	// ErrAbandoned says that the cut command is still running, so the drive must not be opened again.
	ErrAbandoned = errors.New("it was interrupted, and the cut command is left running so that it can bring the power back")
)

// RecordName is the path of a cut's record below the output folder. Cuts count from 1.
func RecordName(cycle int) string { return fmt.Sprintf("power-cuts/%03d.log", cycle) }

// WriteOptions configures one write phase.
type WriteOptions struct {
	// Seed draws the requests. An odd one tests FUA, and an even one tests flushes.
	Seed uint64
	// Record gets the commit log. It is synced just before the cut.
	Record commitlog.Storage
	// SyncDuringCut goes on syncing it after that, for a cut that takes this machine down too.
	SyncDuringCut bool
	DistrustFUA   bool
	// BeforeCut may prevent the cut by returning an error.
	BeforeCut func() error
	// Cut takes the power away, and returns when it is back. It runs in a goroutine of its own.
	Cut func(context.Context) error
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

// cutWriter keeps writes in flight until the drive stops answering.
type cutWriter struct {
	WriteOptions
	ctx      context.Context
	drive    *drive.Drive
	source   choice.Source
	pattern  direct.Pattern
	firstID  uint64
	log      watchedLog
	power    powerWatch
	mediator *mediator.Mediator
	port     *mediator.Port
	host     *mediator.Host

	// testsFUA leaves out the flushes near the cut, which would hide that the drive ignores FUA.
	testsFUA                 bool
	cutAfter                 uint64
	submitted, acknowledged  uint64
	syncedAt                 uint64
	next                     nvme.LBA
	cutDone                  chan error
	cutStarted, cutReturned  bool
	cutErr                   error
	cutReturnedAt, lastAckAt time.Duration
	// kernelIsRemoving says that the kernel was waiting for the device to be closed, when we last looked.
	kernelIsRemoving bool
	lookedAt         time.Duration
}

// Write writes the guard blocks, and then writes until the drive stops answering. It returns no error if
// that happened after the cut was asked for. Once it has asked for the cut, it leaves the drive disconnected.
func Write(ctx context.Context, d *drive.Drive, options WriteOptions) (Signs, error) {
	pattern := d.NewPattern()
	if err := d.WriteGuards(pattern); err != nil {
		return Signs{}, err
	}
	if err := writeHealthNote(d, pattern.Execution); err != nil {
		return Signs{}, err
	}
	w := &cutWriter{
		WriteOptions: options, ctx: ctx, drive: d, source: choice.Seed(options.Seed), pattern: pattern, firstID: pattern.Execution | uint64(firstRequestNumber(d)),
		log: watchedLog{Log: commitlog.New(options.Record, commitlog.SyncNever)}, power: powerWatch{Fence: d.Fence},
		testsFUA: options.Seed%2 == 1, next: d.TestArea.First, cutDone: make(chan error, 1),
	}
	w.cutAfter = uint64(w.source.Between(100, 300))
	var err error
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
	if w.cutStarted {
		err = errors.Join(w.excuseFailures(err), w.awaitCut())
	}
	if w.cutErr != nil {
		err = fmt.Errorf("the cut command: %w", w.cutErr)
	}
	if err != nil && w.log.err == nil {
		err = errors.Join(err, w.log.Append(&commitlog.Record{Kind: commitlog.Start}), w.Record.Sync())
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
	for {
		isDue := w.acknowledged >= w.cutAfter && !w.cutStarted
		if isDue || w.cutStarted && w.SyncDuringCut && w.acknowledged >= w.syncedAt+syncRequests {
			if err := w.Record.Sync(); err != nil {
				return err
			}
			w.syncedAt = w.acknowledged
		}
		if isDue {
			if err := w.BeforeCut(); err != nil {
				return err
			}
			w.cutStarted = true
			// An interrupt must not leave the power off.
			go func() { w.cutDone <- w.Cut(context.WithoutCancel(w.ctx)) }()
		}
		if err := w.checkCut(); err != nil {
			return err
		}
		switch err := w.step(); {
		case err == nil:
		case w.log.err != nil:
			return fmt.Errorf("writing the record: %w", w.log.err)
		case errors.Is(err, ErrMissed) || !w.cutStarted:
			return err
		default:
			return w.confirmStop()
		}
	}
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
		return fmt.Errorf("%w: the cap on bytes written was reached first; raise it with --max-written", ErrMissed)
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

// step fills the queue and collects what has ended. An error is the first sign of trouble.
func (w *cutWriter) step() error {
	for w.submitted-w.acknowledged < Depth {
		if err := w.submit(); err != nil {
			return err
		}
	}
	if _, err := w.host.Step(); err != nil {
		return err
	}
	if err := w.mediator.Poll(); err != nil {
		return err
	}
	for result, ok := w.mediator.Collect(); ok; result, ok = w.mediator.Collect() {
		if result.Outcome != mediator.OK {
			// A drive that answers, even with an error, still has power.
			if !w.cutStarted || w.log.failures == 0 {
				return fmt.Errorf("a request ended as %v before the cut", result.Outcome)
			}
			w.log.failures--
		}
		w.acknowledged, w.lastAckAt = w.acknowledged+1, w.drive.Clock.Now()
	}
	return nil
}

func (w *cutWriter) submit() error {
	w.submitted++
	request := mediator.Request{ID: driver.RequestID(w.firstID + w.submitted), Op: driver.Flush}
	if noFlush := w.testsFUA && w.submitted+unflushedRequests > w.cutAfter; noFlush || !w.source.OneIn(12) {
		buffer := device.NewPages(maxRequestBlocks)
		request.Op, request.LBA, request.Blocks = driver.Write, w.next, nvme.Blocks(w.source.Between(1, maxRequestBlocks))
		request.Durable, request.Buffer.Segments = w.testsFUA && w.source.OneIn(3), [][]byte{buffer}
		if request.LBA+nvme.LBA(request.Blocks) > healthNoteLBA(w.drive) {
			return fmt.Errorf("%w: the window was full first; give a larger one with --blocks, or a quicker cut command", ErrMissed)
		}
		w.next += nvme.LBA(request.Blocks)
		w.pattern.Fill(buffer[:int(request.Blocks)*w.pattern.BlockBytes], request.LBA)
	}
	return w.mediator.Submit(request, w.port)
}
