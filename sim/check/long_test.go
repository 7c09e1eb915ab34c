package check

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

// overwrite writes a block until every check has forgotten the start, and returns a write from half-way.
func (s *blockScript) overwrite(lba trace.LBA, blocks trace.Blocks) (halfway *trace.Submit) {
	for i := range wholeCalls + 2*batchCalls {
		if w := s.write(lba, blocks); i == wholeCalls/2 {
			halfway = w
		}
	}
	return halfway
}

func TestLongRunsRememberWhatMatters(t *testing.T) {
	both := []Name{Order, Linearizability}
	blockRunRules(t, []blockRule{
		{"an idle block keeps its last write", both, func(s *blockScript, bad bool) {
			old, latest := s.write(9, 1), s.write(9, 1)
			s.overwrite(0, 1)
			s.read(9, blockData(blockPick(bad, old, latest)))
		}},
		{"a forgotten write is stale", both, func(s *blockScript, bad bool) {
			forgotten := s.overwrite(0, 1)
			s.read(0, blockData(blockPick(bad, forgotten, s.write(0, 1))))
		}},
		{"a forgotten write is still for its own block", both, func(s *blockScript, bad bool) {
			w := s.write(9, 2)
			s.overwrite(0, 1)
			s.read(9, blockStamps(w, blockPick[trace.LBA](bad, 10, 9), 1))
		}},
		{"a stalled read sees its own time", both, func(s *blockScript, bad bool) {
			stale, current := s.write(0, 1), s.write(0, 1)
			r := s.submit(trace.Read, 0, 1)
			s.confirm(s.send(r))
			s.overwrite(0, 1)
			s.ok(r, blockData(blockPick(bad, stale, current)))
		}},
		{"a stalled write lands once", both, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 1)
			s.confirm(s.send(w))
			s.read(0, blockData(w))
			s.overwrite(0, 1)
			latest := s.write(0, 1)
			s.ok(w)
			s.read(0, blockData(blockPick(bad, w, latest)))
		}},
		{"a power cut brings back only what was not flushed", []Name{Durability, Linearizability}, func(s *blockScript, bad bool) {
			replaced, _ := s.write(0, 1), s.write(0, 1)
			s.flush()
			unflushed := s.overwrite(0, 1)
			s.cut()
			s.read(0, blockData(blockPick(bad, replaced, unflushed)))
		}},
	})
}

func TestLongLegalRunsRaiseNoAlarm(t *testing.T) {
	var checker Checker
	for seed := range uint64(6) {
		workload := blockWorkload{requests: 2 * wholeCalls, blocks: 8 << (seed / 2), pending: 6, troubled: seed%2 == 0}
		require.Empty(t, blockViolations(t, &checker, blockSimulate(seed, workload)), "seed %d", seed)
		require.Less(t, len(checker.linearizability.calls), 2*batchCalls)
	}
}

func TestAReportInTheMiddleChangesNothing(t *testing.T) {
	runs := []*trace.Trace{&cleanScript().Trace}
	for seed := range uint64(4) {
		runs = append(runs, blockSimulate(seed, blockWorkload{requests: 40, blocks: 8, pending: 4, troubled: true, lie: blockReturnsOldData}))
	}
	for _, run := range runs {
		var c, fresh Checker
		c.Begin(&run.Setup, Options{})
		for i, entry := range run.Entries {
			c.Record(entry)
			require.Equal(t, fresh.Check(&trace.Trace{Setup: run.Setup, Entries: run.Entries[:i+1]}, Options{}), c.Report())
		}
	}
}

func TestEachWindowReportsItsOwnViolations(t *testing.T) {
	s := cleanScript()
	c := recordAll(new(Checker), &s.Trace, Options{Unstamped: true})
	window := func() Report {
		s.add(&trace.End{})
		for _, entry := range s.Entries {
			c.Record(entry)
		}
		s.Entries = nil
		return c.Report()
	}
	require.Zero(t, c.Report())
	s.Entries, s.requests = nil, nil // so request ids are used again
	r := s.send(s.write())
	s.add(&trace.PowerCut{})
	s.readBack(len(s.records))
	s.boot(r.intent)
	require.Zero(t, window())

	s.requests = nil
	s.finish(s.send(s.write())).Damage = "a canary"
	want := Violation{DMA, BlameMediator, 1, "the buffer of request 1 was damaged: a canary", []int{0, len(s.Entries) - 1}}
	require.Equal(t, Report{Violations: []Violation{want}}, window())
	require.Zero(t, window())
}

func TestALongLogIsComparedWholly(t *testing.T) {
	const requests = rememberedRecords + 100 // two records each
	s := newScript()
	for range requests {
		s.requests = nil
		s.finish(s.send(s.write()))
	}
	for _, c := range []struct {
		policy        trace.LogSync
		stored, wrong int
		words         string
	}{
		{trace.SyncAlways, len(s.records), -1, ""},
		{trace.SyncAlways, len(s.records), 5, "one of the first"},
		{trace.SyncAlways, len(s.records), len(s.records) - 1, "of the stored log is not what was appended"},
		{trace.SyncAlways, 8, -1, "has 8 records, but sync policy always promises"},
		{trace.SyncNever, 8, -1, ""},
		{trace.SyncNever, 8, 5, "record 6 of the stored log"},
	} {
		s.Setup.LogSync = c.policy
		checker := recordAll(new(Checker), &s.Trace, Options{Unstamped: true})
		checker.Record(trace.Entry{Event: &trace.PowerCut{}})
		checker.Record(trace.Entry{Event: trace.StreamedLog(c.stored, func(yield func(*trace.Record) bool) {
			for i, record := range s.records[:c.stored] {
				if i == c.wrong {
					record.Command[63]++
				}
				yield(&record)
			}
		})})
		if violations := checker.Report().Violations; c.words == "" {
			require.Empty(t, violations)
			require.Equal(t, c.policy == trace.SyncNever, len(checker.log.expected.openIntents) == 1 && checker.log.expected.openIntents[0].sequence == 8)
		} else {
			require.Len(t, violations, 1)
			require.Contains(t, violations[0].Message, c.words)
		}
	}
}

func TestWhatIsVeryOldStillFails(t *testing.T) {
	s := newScript()
	s.finish(s.send(s.write()))
	firstToken := lastOf[*trace.Observe](s).Token
	for range 2 * rememberedRequests {
		s.add(&trace.Submit{Request: 9}, &trace.Refusal{Request: 9})
	}
	r := s.write()
	for range 8 * rememberedTokens {
		s.observe(r)
	}
	s.observe(r).Token = firstToken
	s.add(&trace.Result{Request: 1})
	violations := Trace(&s.Trace, Options{FlatMemory: true}).Violations
	require.Len(t, violations, 2)
	assert.Contains(t, violations[0].Message, "had been issued before")
	assert.Contains(t, violations[1].Message, "request 1 ended long ago or was never submitted, yet it got a result")
}

func TestWithoutFlatMemoryNoTokenIsForgotten(t *testing.T) {
	s := newScript()
	r := s.write()
	var old trace.Token
	for i := range 8 * rememberedTokens {
		if token := s.observe(r).Token; i == 101 {
			old = token
		}
	}
	s.observe(r).Token = old
	assert.Contains(t, fmt.Sprint(Trace(&s.Trace, Options{}).Violations), "had been issued before")
}
