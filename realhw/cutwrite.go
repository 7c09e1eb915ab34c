package realhw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/realhw/internal/direct"
)

// The write phase never writes a block twice, and a block's data follows from its
// LBA and the execution, which is the top half of every request's id. So the
// mediator's commit log is all the record that the verify phase needs, and a log
// that has lost its tail only promises less. The bottom half counts up from a
// number that names the drive and the window, and a second start in the log says
// that the cut missed.

const (
	cutDepth         = 8
	cutRequestBlocks = 8
	// quietRequests before the cut have no client's flush, when FUA is on trial.
	quietRequests = 48
	// syncRequests is how many the record may be behind, when the cut can take this machine too.
	// The last writes matter most: they are those that are still in the drive's cache.
	syncRequests = 16
	// afterCutPatience is how long the drive may go on answering after the cut command has returned.
	afterCutPatience = 5 * time.Second
	// A drive that is silent for so long has stopped answering.
	cutCommandTimeout = 5 * time.Second
	// fadeTime is how long the registers may outlast the answers as the power goes.
	fadeTime = time.Second
	// interruptGrace is how long the cut command is waited for after an interrupt, in real time.
	interruptGrace = 2 * time.Second
)

var (
	errCutMissed    = errors.New("the cut did not strike during writes")
	errCutAbandoned = errors.New("it was interrupted, and the cut command is left running so that it can bring the power back")
)

func (b *bench) numbersFrom() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %d %d %d", b.geometry.Serial, b.Namespace, b.window.First, b.window.Blocks)) >> 1
}

// watchedLog notes the troubles that stop writes, and yet are no sign of a cut.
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

// cutWriter keeps writes in flight until the drive dies under them.
type cutWriter struct {
	*bench
	source   choice.Source
	pattern  direct.Pattern
	firstID  uint64
	log      watchedLog
	power    powerWatch
	mediator *mediator.Mediator
	port     *mediator.Port
	host     *mediator.Host

	// triesFUA leaves out the flushes near the cut, which would cover for a FUA that was ignored.
	triesFUA                 bool
	cutAfter                 uint64
	submitted, acknowledged  uint64
	syncedAt                 uint64
	next                     nvme.LBA
	freeBuffers              [][]byte
	buffers                  map[driver.RequestID][]byte
	cutDone                  chan error
	cutStarted, cutReturned  bool
	cutErr                   error
	cutReturnedAt, lastAckAt time.Duration
	// wantedBack says that the kernel was waiting for the device to be closed, when we last looked.
	wantedBack bool
	lookedAt   time.Duration
}

// writeUntilCut returns no error if the drive stopped answering after the cut was asked for.
// Once that has been asked for, it leaves the device closed.
func (b *bench) writeUntilCut(seed uint64, record commitlog.Storage) (cutSigns, error) {
	execution := newExecution()
	if err := b.postGuards(execution); err != nil {
		return cutSigns{}, err
	}
	if err := b.writeCutNote(execution); err != nil {
		return cutSigns{}, err
	}
	w := &cutWriter{
		bench: b, source: choice.Seed(seed), pattern: direct.Pattern{Execution: execution, BlockBytes: b.geometry.BlockBytes},
		triesFUA: seed%2 == 1, next: b.field.First, buffers: map[driver.RequestID][]byte{}, cutDone: make(chan error, 1),
	}
	w.power.Fence = b.fence
	w.firstID, w.log.Log = execution|uint64(b.numbersFrom()), commitlog.New(record, commitlog.SyncNever)
	w.cutAfter = uint64(w.source.Between(100, 300))
	for range cutDepth {
		w.freeBuffers = append(w.freeBuffers, device.NewPages(cutRequestBlocks))
	}
	var err error
	w.mediator, err = mediator.Open(mediator.Config{
		Bus: &w.power, Clock: b.clock, Log: &w.log, Namespace: b.Namespace, DistrustFUA: b.DistrustFUA,
		Limits: mediator.Limits{Depth: cutDepth, CommandTimeout: cutCommandTimeout},
	})
	if err != nil {
		return cutSigns{}, err
	}
	w.port = w.mediator.Attach()
	w.host = mediator.NewHost(w.port, reference.New())
	err = w.run(record)
	// A drive without power cannot be halted. Closing the device ends its mappings.
	_ = w.mediator.Close()
	if w.cutStarted {
		err = errors.Join(w.excuseFailures(err), w.awaitCut())
	}
	if w.cutErr != nil {
		err = fmt.Errorf("the cut command: %w", w.cutErr)
	}
	if err != nil && w.log.err == nil {
		err = errors.Join(err, w.log.Append(&commitlog.Record{Kind: commitlog.Start}), record.Sync())
	}
	return cutSigns{registers: w.power.sign}, err
}

// excuseFailures deals with the commands that failed after the cut was asked for, as they
// may when the power fades. If the cut struck, they are judged from the record.
func (w *cutWriter) excuseFailures(missed error) error {
	if missed == nil {
		w.meter.TakeFailures()
	} else if failures := w.listFailures(); failures != "" {
		return fmt.Errorf("%w; meanwhile %s", missed, failures)
	}
	return missed
}

// awaitCut closes the device first. A command that has the kernel
// remove it, as through its slot's power file, cannot end while we hold it.
func (w *cutWriter) awaitCut() error {
	w.fence = nil
	err := w.connection.closeDevice()
	if w.cutReturned {
		return err
	}
	select {
	case w.cutErr = <-w.cutDone:
	case <-w.ctx.Done():
		select {
		case w.cutErr = <-w.cutDone:
		case <-time.After(interruptGrace):
			return errors.Join(err, errCutAbandoned)
		}
	}
	return err
}

func (w *cutWriter) run(record commitlog.Storage) error {
	for {
		isDue := w.acknowledged >= w.cutAfter && !w.cutStarted
		if isDue || w.cutStarted && w.writesOnly && w.acknowledged >= w.syncedAt+syncRequests {
			if err := record.Sync(); err != nil {
				return err
			}
			w.syncedAt = w.acknowledged
		}
		if isDue {
			// A write phase alone has no report, and its verify phase would know nothing of this.
			if w.blameFailures(Violation{}); w.writesOnly && len(w.report.Violations) > 0 {
				return fmt.Errorf("the power was not cut, since %s", w.report.Violations[0].Message)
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
		case errors.Is(err, errCutMissed) || !w.cutStarted:
			return err
		default:
			return w.confirmStop()
		}
	}
}

// confirmStop tells a drive that stalls from one that loses power. After a stall the cut
// could still come, but it would find the drive idle, with all the time to empty its cache.
func (w *cutWriter) confirmStop() error {
	for deadline := w.clock.Now() + fadeTime; w.power.sign == "" && w.clock.Now() < deadline; w.clock.Sleep(fadeTime / 100) {
		w.power.ReadRegister(nvme.RegCC)
	}
	if err := w.checkCut(); err != nil || w.power.sign != "" || w.cutReturned {
		return err
	}
	return fmt.Errorf("%w: the drive stopped answering while it still had power", errCutMissed)
}

func (w *cutWriter) checkCut() error {
	select {
	case w.cutErr = <-w.cutDone:
		w.cutReturned, w.cutReturnedAt = true, w.clock.Now()
	default:
	}
	switch {
	case w.cutErr != nil:
		return w.cutErr
	case w.ctx.Err() != nil:
		return fmt.Errorf("%w: it was interrupted", errCutMissed)
	case w.meter.Capped:
		return fmt.Errorf("%w: the cap on bytes written was reached first", errCutMissed)
	case w.cutReturned && w.lastAckAt > w.cutReturnedAt+afterCutPatience:
		return fmt.Errorf("%w: the drive was still answering %v after the cut command returned", errCutMissed, afterCutPatience)
	case w.cutStarted && w.lastAckAt > w.lookedAt+fadeTime:
		// The kernel also removes a drive that has lost power, but that one does not go on answering.
		if w.wantedBack {
			return fmt.Errorf("%w: the cut command has the kernel remove the device first, which waits until the writes have stopped", errCutMissed)
		}
		w.wantedBack, w.lookedAt = w.connection.isWantedBack(), w.lastAckAt
	}
	return nil
}

// step fills the queue and collects what has ended. An error is the first sign of trouble.
func (w *cutWriter) step() error {
	for len(w.freeBuffers) > 0 {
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
		w.acknowledged, w.lastAckAt = w.acknowledged+1, w.clock.Now()
		w.freeBuffers = append(w.freeBuffers, w.buffers[result.Request])
		delete(w.buffers, result.Request)
	}
	return nil
}

func (w *cutWriter) submit() error {
	w.submitted++
	request := mediator.Request{ID: driver.RequestID(w.firstID + w.submitted), Op: driver.Flush}
	buffer := w.freeBuffers[len(w.freeBuffers)-1]
	w.freeBuffers, w.buffers[request.ID] = w.freeBuffers[:len(w.freeBuffers)-1], buffer

	if quiet := w.triesFUA && w.submitted+quietRequests > w.cutAfter; quiet || !w.source.OneIn(12) {
		request.Op, request.LBA, request.Blocks = driver.Write, w.next, nvme.Blocks(w.source.Between(1, cutRequestBlocks))
		request.Durable, request.Buffer.Segments = w.triesFUA && w.source.OneIn(3), [][]byte{buffer}
		if request.LBA+nvme.LBA(request.Blocks) > w.cutNoteLBA() {
			return fmt.Errorf("%w: the window was full first; give a larger one, or a quicker command", errCutMissed)
		}
		w.next += nvme.LBA(request.Blocks)
		w.pattern.Fill(buffer[:int(request.Blocks)*w.pattern.BlockBytes], request.LBA)
	}
	return w.mediator.Submit(request, w.port)
}
