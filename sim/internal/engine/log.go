package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/internal/disk"
	"github.com/doorbell/doorbell/sim/internal/fault"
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
}

func (l *commitLog) reset(e *Engine) {
	l.file.Reset()
	*l = commitLog{engine: e, file: l.file, stored: l.stored[:0], sync: logSyncs[e.settings.Log]}
	l.file.OnWrite, l.file.OnSync, l.file.Spill = l.onWrite, l.onSync, nil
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
		l.recordStored()
		l.Log = commitlog.New(&l.file, syncPolicies[l.sync])
	case l.Log == nil:
		l.Log = new(commitlog.Memory)
	}
	return l
}

func (l *commitLog) Append(record *commitlog.Record) error {
	e, at := l.engine, logPoints[record.Kind]
	e.pass(at)
	l.appending = record
	err := l.Log.Append(record)
	l.note(err != nil)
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

// transcribe fills in a record of the trace, which shares the side bytes of the log's.
func transcribe(to *trace.Record, r *commitlog.Record) {
	to.Kind, to.Sequence, to.Request = recordKinds[r.Kind], r.Sequence, trace.RequestID(r.Request)
	to.Command = r.Command
	to.Side, to.Intent, to.Status = r.Side, r.Intent, trace.Status(r.Status)
}

func (l *commitLog) keep(to *trace.Record, r *commitlog.Record) {
	transcribe(to, r)
	to.Side = l.engine.recorder.Bytes.KeepAll(r.Side)
}

// recordStored puts what the storage holds in the trace.
func (l *commitLog) recordStored() {
	if l.sync == trace.LogInMemory || l.Log == nil {
		return
	}
	e, count := l.engine, 0
	torn, err := l.readStored(func(record *commitlog.Record) bool {
		if !e.config.DiscardTrace {
			l.noteStored(count, record)
		}
		count++
		return true
	})
	var stored *trace.LogStored
	if e.config.DiscardTrace {
		stored = trace.StreamedLog(count, l.streamStored)
		defer e.flush() // before the storage changes
	} else {
		stored = &trace.LogStored{Records: l.stored[:count:count]}
	}
	if !errors.Is(err, io.EOF) {
		stored.Damage = err.Error()
	}
	e.coverage.ReachIf(torn, coverage.TornLog)
	e.recorder.Add(stored)
}

// readStored visits the stored records, and returns why they ended.
func (l *commitLog) readStored(visit func(*commitlog.Record) bool) (torn bool, err error) {
	reader := commitlog.NewReader(io.NewSectionReader(&l.file, 0, int64(l.file.SizeBytes())))
	record, err := reader.Next()
	for err == nil && visit(record) {
		record, err = reader.Next()
	}
	return reader.TornBytes() > 0, err
}

func (l *commitLog) streamStored(yield func(*trace.Record) bool) {
	var to trace.Record
	_, _ = l.readStored(func(record *commitlog.Record) bool { // recordStored has noted how they end
		transcribe(&to, record)
		return yield(&to)
	})
}

// noteStored lets the trace's LogStored events share the records that they agree on, which is nearly all.
func (l *commitLog) noteStored(index int, record *commitlog.Record) {
	if index < len(l.stored) {
		if known := &l.stored[index]; known.Kind == recordKinds[record.Kind] && known.Sequence == record.Sequence &&
			known.Request == trace.RequestID(record.Request) && known.Command == record.Command && bytes.Equal(known.Side, record.Side) &&
			known.Intent == record.Intent && known.Status == trace.Status(record.Status) {
			return
		}
		l.stored = slices.Clone(l.stored[:index])
	}
	l.stored = append(l.stored, trace.Record{})
	l.keep(&l.stored[index], record)
}

func (l *commitLog) onWrite(lengthBytes int) (storedBytes int, fail bool) {
	if afterBytes, fails := l.engine.failsAt(fault.LogWrite); fails {
		return int(afterBytes % uint64(lengthBytes)), true
	}
	return 0, false
}

func (l *commitLog) onSync() (fail bool) {
	l.engine.pass(fault.MidAppend)
	_, fail = l.engine.failsAt(fault.LogSync)
	return fail
}
