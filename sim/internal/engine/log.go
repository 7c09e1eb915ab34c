package engine

import (
	"fmt"

	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/disk"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/internal/logformat"
	"github.com/doorbell/doorbell/sim/trace"
)

var (
	logSyncs = map[string]trace.LogSync{
		"memory": trace.LogInMemory, "always": trace.SyncAlways, "intents": trace.SyncIntents, "never": trace.SyncNever,
	}
	syncPolicies = [...]commitlog.SyncPolicy{
		trace.SyncAlways: commitlog.SyncAlways, trace.SyncIntents: commitlog.SyncIntents, trace.SyncNever: commitlog.SyncNever,
	}
	recordKinds = [...]trace.RecordKind{
		commitlog.Start: trace.StartRecord, commitlog.Intent: trace.IntentRecord,
		commitlog.Outcome: trace.OutcomeRecord, commitlog.Dropped: trace.DroppedRecord,
	}
	logPoints = [...]fault.Point{
		commitlog.Start: fault.BeforeStart, commitlog.Intent: fault.BeforeIntent,
		commitlog.Outcome: fault.BeforeOutcome, commitlog.Dropped: fault.BeforeOutcome,
	}
)

// commitLog is the mediator's commit log: the real one, on simulated storage, with its appends recorded.
type commitLog struct {
	commitlog.Log
	engine *Engine
	file   disk.File
	sync   trace.LogSync
	// appending is the record that is on its way to the storage.
	appending *commitlog.Record
	// stored is what the storage held when it was last read.
	stored []trace.Record
	reader logformat.Reader
	// damaged is how the storage was last found, and unreadable says that the last recovery met a failing read.
	damaged, unreadable bool
	// soundBytes is how much of it was found sound. failed says that a write or a sync has failed since the log was opened.
	soundBytes int
	failed     bool
}

func (l *commitLog) reset(e *Engine) {
	l.file.Reset()
	*l = commitLog{engine: e, file: l.file, stored: l.stored[:0], reader: l.reader, sync: logSyncs[e.settings.Log]}
	l.file.OnRead, l.file.OnWrite, l.file.OnSync, l.file.Spill = l.onRead, l.onWrite, l.onSync, nil
	if e.config.DiscardTrace {
		l.file.Spill = func(err error) {
			panic(limitReached{fmt.Errorf("the log of a long run needs a temporary file: %w", err)})
		}
	}
}

// open returns the log as a new mediator finds it.
func (l *commitLog) open() commitlog.Log {
	switch {
	case l.sync != trace.LogInMemory:
		if l.Log != nil {
			l.spoil()
			if summary := l.recordStored(); l.damaged {
				l.compareVerify(summary)
			}
		}
		l.failed = false
		l.Log = commitlog.New(&l.file, syncPolicies[l.sync])
	case l.Log == nil:
		l.Log = new(commitlog.Memory)
	}
	return l
}

func (l *commitLog) Append(record *commitlog.Record) error {
	e, at := l.engine, logPoints[record.Kind]
	e.callOut(toLog)
	e.pass(at)
	e.stallAt(fault.LogAppend)
	// The mediator deals in sequence numbers that are higher than the log's own, and than the trace's.
	closes := record.Intent
	if record.Kind == commitlog.Outcome || record.Kind == commitlog.Dropped {
		record.Intent -= e.settings.LogSequence
	}
	l.appending = record
	err := l.Log.Append(record)
	l.note(err != nil)
	opens := record.Kind == commitlog.Start || record.Kind == commitlog.Intent
	if err == nil && (l.sync == trace.SyncAlways || l.sync == trace.SyncIntents && opens) {
		l.requireSynced("an append")
	}
	record.Sequence, record.Intent = record.Sequence+e.settings.LogSequence, closes
	e.pass(at.After())
	return err
}

func (l *commitLog) note(failed bool) {
	appended := l.engine.recorder.Appends.New()
	appended.Failed = failed
	l.keep(&appended.Record, l.appending)
	if id := driver.RequestID(l.appending.Request); l.engine.requests.ids.Number(id) != id {
		appended.Request, appended.ID = trace.RequestID(l.engine.requests.ids.Number(id)), uint64(id)
	}
	l.engine.recorder.Add(appended)
	l.appending = nil
}

// keep copies a record into the trace.
func (l *commitLog) keep(to *trace.Record, r *commitlog.Record) {
	to.Kind, to.Sequence, to.Request, to.Command = recordKinds[r.Kind], r.Sequence, trace.RequestID(r.Request), r.Command
	to.Side, to.Intent, to.Status = l.engine.recorder.Bytes.KeepAll(r.Side), r.Intent, trace.Status(r.Status)
}

// onRead fails the read that reaches the byte which the fault names.
func (l *commitLog) onRead(offset, lengthBytes int) (readBytes int, fail bool) {
	if readBytes = int(l.engine.atSites[fault.LogRead].Argument%uint64(l.file.SizeBytes()+1)) - offset; readBytes < lengthBytes {
		_, fail = l.engine.failsAt(fault.LogRead)
	}
	l.unreadable = l.unreadable || fail
	return max(readBytes, 0), fail
}

func (l *commitLog) onWrite(lengthBytes int) (storedBytes int, fail bool) {
	l.requireNotFailed()
	afterBytes, fail := l.engine.failsAt(fault.LogWrite)
	if l.failed = l.failed || fail; fail {
		storedBytes = int(afterBytes % uint64(lengthBytes))
	}
	return storedBytes, fail
}

func (l *commitLog) onSync() (fail bool) {
	l.requireNotFailed()
	l.engine.pass(fault.MidAppend)
	_, fail = l.engine.failsAt(fault.LogSync)
	l.failed = l.failed || fail
	return fail
}

func (l *commitLog) requireNotFailed() {
	if l.failed {
		l.mishandled("the log went on using its storage after that had failed")
	}
}

// requireSynced does not wait for a power cut to show that a promised sync is missing.
func (l *commitLog) requireSynced(after string) {
	if l.file.UnsyncedBytes() > 0 {
		l.mishandled(fmt.Sprintf("%d bytes of the log were not synced after %s, under the sync policy %v", l.file.UnsyncedBytes(), after, l.sync))
	}
}

// close does what a host does with a log that it is finished with.
func (l *commitLog) close() {
	if file, isFile := l.Log.(*commitlog.File); isFile && file.Close() == nil && !l.failed && !l.damaged && !l.unreadable {
		l.requireSynced("closing it")
	}
}
