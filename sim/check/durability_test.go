package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestDurabilityOfAcknowledgements(t *testing.T) {
	alone := []Name{Durability}
	blockRunRules(t, []blockRule{
		{"every piece needs FUA", alone, func(s *blockScript, bad bool) {
			w := s.submitDurable(trace.WriteZeroes, 0, 2)
			s.confirm(s.ring(w, w.Op, 0, 1, !bad))
			s.confirm(s.ring(w, w.Op, 1, 1, true))
			s.ok(w)
		}},
		{"FUA must be trusted", alone, func(s *blockScript, bad bool) {
			s.Setup.TrustFUA = !bad
			s.writeFUA(0, 1)
		}},
		{"without a cache nothing is needed", alone, func(s *blockScript, bad bool) {
			s.Setup.VolatileCache = bad
			w := s.submitDurable(trace.Write, 0, 1)
			s.confirm(s.send(w))
			s.ok(w)
			s.ok(s.submit(trace.Flush, 0, 0))
		}},
		{"the flush follows the last completion", alone, func(s *blockScript, bad bool) {
			w := s.submitDurable(trace.Write, 0, 1)
			d := s.send(w)
			early := s.sendFlush(w)
			s.confirm(d)
			s.confirm(blockPick(bad, early, s.sendFlush(w)))
			s.ok(w)
		}},
		{"the flush succeeds", alone, func(s *blockScript, bad bool) {
			w := s.submitDurable(trace.Write, 0, 1)
			s.confirm(s.send(w))
			s.complete(s.sendFlush(w), blockPick(bad, blockWriteFault, 0))
			s.ok(w)
		}},
		{"the FUA write succeeds", alone, func(s *blockScript, bad bool) {
			w := s.submitDurable(trace.Write, 0, 1)
			s.complete(s.sendFUA(w), blockPick(bad, blockWriteFault, 0))
			s.ok(w)
		}},
		{"the flush is for this namespace", alone, func(s *blockScript, bad bool) {
			f := s.submit(trace.Flush, 0, 0)
			d := s.send(f)
			copy(d.Command[4:], blockPick(bad, "\x02", "\xff\xff\xff\xff"))
			s.confirm(d)
			s.ok(f)
		}},
		{"a client's flush needs one sent after it arrived", alone, func(s *blockScript, bad bool) {
			other := s.submit(trace.Flush, 0, 0)
			early := s.send(other)
			f := s.submit(trace.Flush, 0, 0)
			s.confirm(blockPick(bad, early, s.send(other)))
			s.ok(f)
		}},
	})
}

func TestDurabilityAcrossPowerCuts(t *testing.T) {
	both, alone := []Name{Durability, Linearizability}, []Name{Durability}
	blockRunRules(t, []blockRule{
		{"each block keeps its durable value or a later one", both, func(s *blockScript, bad bool) {
			durable, second, third := s.writeFUA(0, 3), s.write(0, 3), s.write(0, 3)
			s.cut()
			s.read(0, blockStamps(third, 0, 1), blockStamps(second, 1, 1), blockPick(bad, blockZeros(1), blockStamps(durable, 2, 1)))
		}},
		{"a flush covers what completed before it", both, func(s *blockScript, bad bool) {
			w, f := s.submit(trace.Write, 0, 1), (*trace.Submit)(nil)
			d := s.send(w)
			if !bad {
				f = s.submit(trace.Flush, 0, 0)
				overlapping := s.send(f)
				s.confirm(d)
				s.ok(w)
				s.confirm(overlapping)
				s.ok(f)
			} else {
				s.confirm(d)
				s.ok(w)
				s.flush()
			}
			s.cut()
			s.read(0, blockZeros(1))
		}},
		{"an older flush that ends later undoes nothing", both, func(s *blockScript, bad bool) {
			older := s.submit(trace.Flush, 0, 0)
			d := s.send(older)
			w := s.write(0, 1)
			s.flush()
			s.confirm(d)
			s.ok(older)
			s.cut()
			s.read(0, blockPick(bad, blockZeros(1), blockData(w)))
		}},
		{"a failed flush promises nothing", both, func(s *blockScript, bad bool) {
			s.write(0, 1)
			if s.fail(trace.Flush, 0, 0); bad {
				s.flush()
			}
			s.cut()
			s.read(0, blockZeros(1))
		}},
		{"a flush after the cut is too late", both, func(s *blockScript, bad bool) {
			if s.write(0, 1); bad {
				s.flush()
			}
			s.cut()
			s.flush()
			s.read(0, blockZeros(1))
		}},
		{"FUA covers only its own blocks", both, func(s *blockScript, bad bool) {
			s.write(0, 2)
			s.writeFUA(blockPick[trace.LBA](bad, 0, 1), 1)
			s.cut()
			s.read(0, blockZeros(1))
		}},
		{"FUA counts only when trusted", alone, func(s *blockScript, bad bool) {
			s.Setup.TrustFUA = bad
			s.confirm(s.sendFUA(s.submit(trace.Write, 0, 1)))
			s.cut()
			s.read(0, blockZeros(1))
		}},
		{"a failed FUA write and a read promise nothing", alone, func(s *blockScript, bad bool) {
			w := s.submitDurable(trace.Write, 0, 1)
			s.complete(s.sendFUA(w), blockPick(bad, 0, blockWriteFault))
			s.end(w, trace.Failed, 0)
			s.read(0, blockData(w))
			s.cut()
			s.read(0, blockZeros(1))
		}},
		{"a flush covers a failed write but not a dropped one", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 1)
			if d := s.send(w); bad {
				s.complete(d, blockWriteFault)
			}
			s.restart()
			s.flush()
			s.read(0, blockData(w))
			s.cut()
			s.read(0, blockZeros(1))
		}},
		{"without a cache every write is durable, and a reset changes nothing", both, func(s *blockScript, bad bool) {
			s.Setup.VolatileCache = !bad
			s.write(0, 1)
			s.restart()
			s.cut()
			s.read(0, blockZeros(1))
		}},
		{"a flushed discard stays as it reads", both, func(s *blockScript, bad bool) {
			w := s.writeFUA(0, 1)
			if s.do(trace.Discard, 0, 1); bad {
				s.flush()
			}
			s.read(0, blockZeros(1))
			s.cut()
			s.read(0, blockData(w))
		}},
		{"what survives a cut is durable", both, func(s *blockScript, bad bool) {
			w := s.write(0, 1)
			s.cut()
			s.read(0, blockData(w))
			s.cut()
			s.read(0, blockPick(bad, blockZeros(1), blockData(w)))
		}},
		{"what a cut lost does not return", both, func(s *blockScript, bad bool) {
			w := s.write(0, 1)
			s.cut()
			s.cut()
			s.read(0, blockZeros(1))
			s.read(0, blockPick(bad, blockData(w), blockZeros(1)))
		}},
		{"a completed write is lost whole blocks at a time", both, func(s *blockScript, bad bool) {
			w := s.write(0, 8)
			s.cut()
			s.read(0, blockStamps(w, 0, 1), blockPick(bad, blockTorn(1), blockZeros(1)))
		}},
		{"an atomic write past the cache is cut whole", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 2)
			s.ring(w, trace.Write, 0, 2, bad)
			s.cut()
			s.read(0, blockStamps(w, 0, 1), blockZeros(1))
		}},
		{"a failed atomic write stays whole once flushed", alone, func(s *blockScript, bad bool) {
			w := s.fail(trace.Write, 0, 2)
			if bad {
				s.flush()
			}
			s.cut()
			s.read(0, blockStamps(w, 0, 1), blockZeros(1))
		}},
		{"a block written since the cut is a matter of order", []Name{Order, Linearizability}, func(s *blockScript, bad bool) {
			s.cut()
			w := s.write(0, 1)
			s.read(0, blockPick(bad, blockZeros(1), blockData(w)))
		}},
	})
}

func TestDurabilityBlamesTheMediatorOnlyForItsAcknowledgement(t *testing.T) {
	s := newBlockScript()
	w := s.submitDurable(trace.Write, 100, 8)
	s.confirm(s.send(w))
	s.ok(w)
	violations := blockViolations(t, new(Checker), &s.Trace)
	require.Len(t, violations, 1)
	assert.Equal(t, BlameMediator, violations[0].Blame)
	assert.Equal(t, []int{0, 3, 5, 6}, violations[0].Entries)
	assert.Contains(t, violations[0].Message, "request 1, for LBA 100..107, had neither")

	s = newBlockScript()
	s.writeFUA(100, 8)
	s.cut()
	s.read(100, blockZeros(8))
	violations = blockViolations(t, new(Checker), &s.Trace)
	require.Len(t, violations, 2)
	assert.Empty(t, violations[0].Blame)
	assert.Contains(t, violations[0].Message, "request 2 read zeros at LBA 100, which should hold request 1's data")
}
