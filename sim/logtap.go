package sim

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/sim/internal/disk"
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
	logPoints = [...]point{
		commitlog.Start: pointBeforeStart, commitlog.Intent: pointBeforeIntent,
		commitlog.Outcome: pointBeforeOutcome, commitlog.Dropped: pointBeforeOutcome,
	}
)

// logTap is the mediator's commit log: the real one, on simulated storage, with its appends recorded.
type logTap struct {
	commitlog.Log
	world *world
	file  disk.File
	sync  trace.LogSync
	// appending is the record that is on its way to the storage.
	appending *commitlog.Record
	// stored is what the last read-back found.
	stored []trace.Record

	// The armed faults.
	fullArmed, syncFailArmed bool
	fullAfterBytes           uint64
}

func (l *logTap) reset(w *world) {
	l.file.Reset()
	*l = logTap{world: w, file: l.file, stored: l.stored[:0], sync: logSyncs[w.settings.Log]}
	l.file.OnWrite, l.file.OnSync = l.onWrite, l.onSync
}

// open returns the log as a new mediator finds it.
func (l *logTap) open() commitlog.Log {
	switch {
	case l.sync != trace.LogInMemory:
		l.readBack()
		l.Log = commitlog.New(&l.file, syncPolicies[l.sync])
	case l.Log == nil:
		l.Log = new(commitlog.Memory)
	}
	return l
}

func (l *logTap) Append(record *commitlog.Record) error {
	w, at := l.world, logPoints[record.Kind]
	w.pass(at)
	l.appending = record
	err := l.Log.Append(record)
	l.note(err != nil)
	w.pass(at.after())
	return err
}

// interrupt is for a crash, which may have struck inside an append.
func (l *logTap) interrupt() {
	if l.appending != nil {
		l.note(true)
	}
}

func (l *logTap) note(failed bool) {
	appended := l.world.recorder.Appends.New()
	appended.Failed = failed
	l.transcribe(&appended.Record, l.appending)
	l.world.recorder.Add(appended)
	l.appending = nil
}

func (l *logTap) transcribe(to *trace.Record, r *commitlog.Record) {
	to.Kind, to.Sequence, to.Request = recordKinds[r.Kind], r.Sequence, trace.RequestID(r.Request)
	to.Command = r.Command
	to.Side, to.Intent, to.Status = l.world.recorder.Bytes.KeepAll(r.Side), r.Intent, trace.Status(r.Status)
}

// readBack records what the storage holds.
func (l *logTap) readBack() {
	if l.sync == trace.LogInMemory || l.Log == nil {
		return
	}
	stored := new(trace.LogStored)
	reader := commitlog.NewReader(bytes.NewReader(l.file.Bytes()))
	count := 0
	record, err := reader.Next()
	for ; err == nil; record, err = reader.Next() {
		l.noteStored(count, record)
		count++
	}
	if !errors.Is(err, io.EOF) {
		stored.Damage = err.Error()
	}
	stored.Records = l.stored[:count:count]
	l.world.coverage.reachIf(reader.TornBytes() > 0, pathTornLog)
	l.world.recorder.Add(stored)
}

// noteStored lets the trace's read-backs share the records that they agree on, which is nearly all.
func (l *logTap) noteStored(index int, record *commitlog.Record) {
	if index < len(l.stored) {
		if known := &l.stored[index]; known.Kind == recordKinds[record.Kind] && known.Sequence == record.Sequence &&
			known.Request == trace.RequestID(record.Request) && known.Command == record.Command && bytes.Equal(known.Side, record.Side) &&
			known.Intent == record.Intent && known.Status == trace.Status(record.Status) {
			return
		}
		l.stored = slices.Clone(l.stored[:index])
	}
	l.stored = append(l.stored, trace.Record{})
	l.transcribe(&l.stored[index], record)
}

func (l *logTap) powerCut(keptBytes int, zeroFill bool) {
	l.world.coverage.reachIf(keptBytes < l.file.UnsyncedBytes(), pathLostLogTail)
	l.file.PowerCut(keptBytes, zeroFill)
}

func (l *logTap) mend() { l.fullArmed, l.syncFailArmed = false, false }

func (l *logTap) onWrite(lengthBytes int) (storedBytes int, fail bool) {
	if !l.fullArmed || l.world.quiet {
		return 0, false
	}
	l.fullArmed = false
	l.world.noteFault(faultLogFull, 0)
	return int(l.fullAfterBytes % uint64(lengthBytes)), true
}

func (l *logTap) onSync() (fail bool) {
	l.world.pass(pointMidAppend)
	if !l.syncFailArmed || l.world.quiet {
		return false
	}
	l.syncFailArmed = false
	l.world.noteFault(faultLogSyncFails, 0)
	return true
}
