package check

import (
	"testing"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestLogAppends(t *testing.T) {
	intent := func(change func(*trace.LogAppend)) func(*script) {
		return func(s *script) { s.send(s.ask(trace.Write, 0, 24)); change(lastOf[*trace.LogAppend](s)) }
	}
	outcome := func(change func(*trace.LogAppend)) func(*script) {
		return func(s *script) { s.finish(s.send(s.write())); change(lastOf[*trace.LogAppend](s)) }
	}
	unsent := func(next trace.Event) func(*script) {
		return func(s *script) { s.send(s.write()); cutFromLast[*trace.Doorbell](s); s.add(next) }
	}
	runScripts(t, Log, BlameMediator, []scriptCase{
		{"no intent", "no intent logged", func(s *script) { s.send(s.write()); dropLast[*trace.LogAppend](s) }},
		{"other command", "does not hold the bytes", intent(func(e *trace.LogAppend) { e.Command[2]++ })},
		{"other side", "does not hold the bytes", intent(func(e *trace.LogAppend) { e.Side = nil })},
		{"other request", "names request 2", intent(func(e *trace.LogAppend) { e.Request++ })},
		{"gap", "sequence number 3, but the next number is 2", intent(func(e *trace.LogAppend) { e.Sequence++ })},
		{"repeat", "sequence number 1", intent(func(e *trace.LogAppend) { e.Sequence-- })},
		{"intent alone", "did not reach the doorbell", unsent(&trace.Verdict{Reason: trace.Busy})},
		{"intent, then a crash", "", unsent(&trace.Crash{})},
		{"other status", "status 0x280", outcome(func(e *trace.LogAppend) { e.Status = statusWriteFault })},
		{"other intent", "not open", outcome(func(e *trace.LogAppend) { e.Intent++ })},
		{"outcome for another", "names request 2", outcome(func(e *trace.LogAppend) { e.Request++ })},
		{"completed as dropped", "kind dropped, but the trace shows outcome", outcome(func(e *trace.LogAppend) { e.Kind = trace.DroppedRecord })},
		{"outcome too early", "still outstanding", func(s *script) { s.finish(s.send(s.write())); dropLast[*trace.Completion](s) }},
		{"outcome too late", "got its result before", func(s *script) { s.finish(s.send(s.write())); dropLast[*trace.LogAppend](s) }},
		{"piece with no outcome", "its next intent before", func(s *script) {
			r := s.long()
			s.carry(s.piece(r, 0, 1))
			s.failAppend()
			dropLast[*trace.LogAppend](s)
			s.accept(s.piece(r, 0, 1))
		}},
		{"dropped too early", "still outstanding", func(s *script) { s.resetDropping(s.send(s.write())); dropLast[*trace.Halted](s) }},
		{"never dropped", "never got its dropped record", func(s *script) { s.send(s.write()); s.resetDropping(); s.add(&trace.End{}) }},
		{"no start record", "no start record", func(s *script) { dropLast[*trace.LogAppend](s) }},
		{"second start record", "already up", func(s *script) { s.log(trace.Record{Kind: trace.StartRecord}) }},
	})
}

func TestLogStorage(t *testing.T) {
	// The log holds a start, an intent and its outcome.
	restart := func(policy trace.LogSync, end trace.Event, stored int, inDoubt ...uint64) func(*script) {
		return func(s *script) {
			s.Setup.LogSync = policy
			s.finish(s.send(s.write()))
			s.add(end)
			s.readBack(stored)
			s.boot(inDoubt...)
			s.finish(s.send(s.write()))
			s.readBack(len(s.records))
		}
	}
	failedOutcome := func(stored int, inDoubt ...uint64) func(*script) {
		return func(s *script) {
			s.carry(s.whole(s.write()))
			lastOf[*trace.LogAppend](s).Failed = true
			insertBeforeLast[*trace.LogAppend](s, &trace.Fault{Class: trace.LogFault})
			s.add(&trace.Stop{}, &trace.Crash{})
			s.readBack(stored)
			s.boot(inDoubt...)
		}
	}
	inMemory := func(second ...uint64) func(*script) {
		return func(s *script) {
			s.Setup.LogSync = trace.LogInMemory
			s.send(s.write())
			s.add(&trace.PowerCut{})
			s.boot(2)
			s.add(&trace.Crash{})
			s.boot(second...)
		}
	}
	cut, crash := &trace.PowerCut{}, &trace.Crash{}
	runScripts(t, Log, BlameMediator, []scriptCase{
		{"always keeps", "", restart(trace.SyncAlways, cut, 3)},
		{"always loses", "has 2 records, but sync policy always promises 3", restart(trace.SyncAlways, cut, 2, 2)},
		{"intents loses an outcome", "", restart(trace.SyncIntents, cut, 2, 2)},
		{"intents loses an intent", "promises 2", restart(trace.SyncIntents, cut, 1)},
		{"never loses all", "", restart(trace.SyncNever, cut, 0)},
		{"a crash loses", "promises 3", restart(trace.SyncNever, crash, 2, 2)},
		{"doubt unreported", "the log had [2] open", restart(trace.SyncIntents, cut, 2)},
		{"doubt invented", "reported intents [2]", restart(trace.SyncAlways, crash, 3, 2)},
		{"failed and stored", "", failedOutcome(3)},
		{"failed and lost", "", failedOutcome(2, 2)},
		{"more lost than failed", "promises 2", failedOutcome(1)},
		{"doubt reported once", "", inMemory()},
		{"doubt reported again", "reported intents [2]", inMemory(2)},
		{"damaged", "bad checksum", func(s *script) { s.add(&trace.LogStored{Damage: "bad checksum"}) }},
		{"invented", "only 1 were appended", func(s *script) { s.add(&trace.LogStored{Records: make([]trace.Record, 2)}) }},
		{"altered", "record 2 of the stored log", func(s *script) { s.send(s.write()); s.records[1].Command[40]++; s.readBack(2) }},
	})
}

func TestLogExcusesOnlyTheDamageThatWasDone(t *testing.T) {
	damage, gap := &trace.Fault{Class: trace.LogDamage}, &trace.Fault{Class: trace.LogGap}
	found := func(cause trace.Event, records int, why string) func(*script) {
		return func(s *script) {
			s.finish(s.send(s.write()))
			s.add(cause, &trace.PowerCut{})
			s.readBack(records)
			lastOf[*trace.LogStored](s).Damage = why
		}
	}
	runScripts(t, Log, BlameMediator, []scriptCase{
		{"damage that looks like a torn tail", "", found(damage, 2, "")},
		{"a gap where all was synced", "sync policy always promises 3", found(gap, 2, "corrupt")},
		{"refused and replaced", "", func(s *script) {
			found(damage, 1, "corrupt")(s)
			s.add(&trace.StartFailed{}, &trace.LogReplaced{})
			s.readBack(0)
			s.boot()
		}},
		{"damaged again", "the stored log is damaged", func(s *script) {
			found(damage, 2, "")(s)
			s.boot(2)
			s.add(&trace.Crash{}, &trace.LogStored{Damage: "corrupt"})
		}},
		{"lost after it was recovered", "promises 3", func(s *script) {
			s.Setup.LogSync = trace.SyncNever
			found(&trace.Idle{}, 3, "")(s)
			s.boot()
			s.add(&trace.PowerCut{})
			s.readBack(2)
		}},
		{"ok with no outcome logged", "could not be logged", func(s *script) {
			r := s.write()
			s.carry(s.whole(r))
			s.failAppend()
			s.add(&trace.Stop{})
			s.end(r, trace.OK)
		}},
		{"in doubt with other bytes", "not with the request, command and side bytes", func(s *script) {
			r := s.send(s.write())
			s.add(&trace.Crash{})
			s.boot(r.intent)
			reported := s.records[r.intent-1]
			reported.Command[40]++
			lastOf[*trace.Start](s).InDoubtRecords = []trace.Record{reported}
		}},
	})
	runScripts(t, Results, BlameMediator, []scriptCase{
		{"started on a damaged log", "in spite of a damaged log", func(s *script) { found(damage, 1, "corrupt")(s); s.boot() }},
	})
}
