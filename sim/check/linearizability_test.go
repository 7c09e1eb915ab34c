package check

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

// see is a read with no command behind it, so that only its client knows of it.
func (s *blockScript) see(run trace.Run) { s.ok(s.submit(trace.Read, 0, run.Blocks), run) }

func TestLinearizabilityFromTheClientsAlone(t *testing.T) {
	alone := []Name{Linearizability}
	blockRunRules(t, []blockRule{
		{"overlapping writes have one order", alone, func(s *blockScript, bad bool) {
			a, b := s.submit(trace.Write, 0, 1), s.submit(trace.Write, 0, 1)
			s.ok(a)
			s.ok(b)
			s.see(blockData(a))
			s.see(blockData(blockPick(bad, b, a)))
		}},
		{"a pending write is not seen and then unseen", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 1)
			s.see(blockPick(bad, blockData(w), blockZeros(1)))
			s.see(blockPick(bad, blockZeros(1), blockData(w)))
			s.ok(w)
		}},
		{"no read sees the future", alone, func(s *blockScript, bad bool) {
			r, future := s.submit(trace.Read, 0, 1), blockData(&trace.Submit{Request: 2, Blocks: 1})
			if bad {
				s.ok(r, future)
			}
			s.submit(trace.Write, 0, 1)
			s.ok(r, future)
		}},
		{"a request that never started has no effect", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 1)
			s.end(w, blockPick(bad, trace.NotStarted, trace.Failed), 0)
			s.see(blockData(w))
		}},
		{"a refused request has no effect", alone, func(s *blockScript, bad bool) {
			s.ok(s.submit(trace.Write, 0, 1))
			if z := s.submit(trace.WriteZeroes, 0, 1); bad {
				s.add(&trace.Refusal{Request: z.Request})
			}
			s.see(blockZeros(1))
		}},
		{"a short write did its first blocks", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 4)
			s.end(w, trace.Short, blockPick[trace.Blocks](bad, 2, 1))
			s.ok(s.submit(trace.Read, 0, 4), blockStamps(w, 0, 1), blockZeros(1), blockTorn(1), blockStamps(w, 3, 1))
		}},
		{"a short write is not durable", alone, func(s *blockScript, bad bool) {
			s.Setup.VolatileCache = !bad
			s.end(s.submitDurable(trace.Write, 0, 4), trace.Short, 2)
			s.cut()
			s.see(blockZeros(1))
		}},
		{"a short read counts for its first blocks", alone, func(s *blockScript, bad bool) {
			r := s.submit(trace.Read, 0, 4)
			done := blockPick[trace.Blocks](bad, 2, 1)
			s.add(&trace.Result{Request: r.Request, Outcome: trace.Short, Done: done, Data: []trace.Run{blockZeros(1), blockTorn(3)}})
		}},
		{"a withheld write may land until the next start", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 1)
			if s.add(&trace.Result{Request: w.Request, Outcome: trace.Failed, Withheld: true}); bad {
				s.restart()
			}
			s.see(blockZeros(1))
			s.see(blockData(w))
		}},
		{"a crashed write may land until the next start", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 1)
			if s.add(&trace.Crash{}); bad {
				s.add(&trace.Start{})
			}
			s.see(blockZeros(1))
			s.see(blockData(w))
		}},
		{"zeros in doubt are not pinned to their first reader", alone, func(s *blockScript, bad bool) {
			z := s.submit(trace.WriteZeroes, 0, 1)
			s.see(blockZeros(1))
			if bad {
				s.end(z, trace.Failed, 0)
			}
			s.ok(s.submit(trace.Write, 0, 1))
			s.see(blockZeros(1))
		}},
		{"one discard explains one change", alone, func(s *blockScript, bad bool) {
			s.submit(trace.Discard, 0, 1)
			if !bad {
				s.submit(trace.Discard, 0, 1)
			}
			for range 2 {
				s.ok(s.submit(trace.Write, 0, 1))
				s.see(blockZeros(1))
			}
		}},
		{"a read settles which flushed write is durable", alone, func(s *blockScript, bad bool) {
			a, b := s.submit(trace.Write, 0, 1), s.submit(trace.Write, 0, 1)
			s.ok(a)
			if s.ok(b); bad {
				s.flush()
			}
			s.see(blockData(a))
			s.cut()
			s.see(blockData(b))
		}},
	})
}

func TestLinearizabilityReportsAWriteThatLandedElsewhere(t *testing.T) {
	s := newBlockScript()
	w := s.submit(trace.Write, 100, 8)
	s.confirm(s.ring(w, trace.Write, 200, 8, false))
	s.ok(w)
	for _, audit := range []struct {
		lba     trace.LBA
		data    trace.Run
		message string
	}{
		{100, blockZeros(8), "request 2 read zeros at LBA 100, and no such order exists; before it began, request 1's write had ended"},
		{200, blockData(w), "request 3 read request 1's data for LBA 100 at LBA 200, but that write did not ask for this block"},
	} {
		s.read(audit.lba, audit.data)
		violations := blockViolations(t, new(Checker), &s.Trace)
		require.Len(t, violations, 1, "the device did as it was told, so order holds")
		assert.Equal(t, Linearizability, violations[0].Check)
		assert.Contains(t, violations[0].Message, audit.message)
	}
}

func TestLinearizabilityNamesTheFirstReadThatCannotBe(t *testing.T) {
	s := newBlockScript()
	w := s.submit(trace.Write, 0, 1)
	for _, run := range []trace.Run{blockZeros(1), blockData(w), blockZeros(1), blockData(w)} {
		s.see(run)
	}
	s.ok(w)
	violation, _ := linearizabilityOf(new(Checker), &s.Trace, 0)
	require.NotNil(t, violation)
	assert.Equal(t, trace.RequestID(4), violation.Request)
}

func TestLinearizabilityBudgetIsExactAndOwesNothingToEarlierTraces(t *testing.T) {
	for _, lie := range []blockLie{blockHonest, blockDropsWrites} {
		run := blockSimulate(7, blockWorkload{requests: 200, blocks: 12, pending: 8, lie: lie})
		var warm Checker
		want, _ := linearizabilityOf(&warm, run, 0)
		require.Equal(t, lie != blockHonest, want != nil)
		decided := 0
		for budget := 1; budget < 1<<16; budget += 1 + budget/2 {
			violation, inconclusive := linearizabilityOf(new(Checker), run, budget)
			again, inconclusiveAgain := linearizabilityOf(&warm, run, budget)
			require.Equal(t, violation, again)
			require.Equal(t, inconclusive, inconclusiveAgain)
			if inconclusive == "" {
				require.Greater(t, budget, 1)
				require.Equal(t, want, violation)
				decided++
			} else {
				require.Nil(t, violation)
				require.Zero(t, decided, "a smaller budget was enough")
			}
		}
		assert.NotZero(t, decided)
	}
}

func TestLinearizabilityIgnoresWhatNoClientSees(t *testing.T) {
	run := blockSimulate(3, blockWorkload{requests: 200, blocks: 24, pending: 4, troubled: true, lie: blockDropsWrites})
	want, _ := linearizabilityOf(new(Checker), run, 0)
	require.NotNil(t, want)
	blind := &trace.Trace{Setup: run.Setup, Entries: slices.Clone(run.Entries)}
	for i, entry := range blind.Entries {
		switch entry.Event.(type) {
		case *trace.Submit, *trace.Result, *trace.Crash, *trace.PowerCut, *trace.Start:
		default:
			blind.Entries[i].Event = &trace.Idle{}
		}
	}
	got, _ := linearizabilityOf(new(Checker), blind, 0)
	assert.Equal(t, want, got)
}
