package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestOrderOfConfirmedCommands(t *testing.T) {
	both, alone := []Name{Order, Linearizability}, []Name{Order}
	blockRunRules(t, []blockRule{
		{"the latest write is read", both, func(s *blockScript, bad bool) {
			old, latest := s.write(10, 4), s.write(12, 4)
			s.read(10, blockStamps(old, 10, 3-blockPick[trace.Blocks](bad, 0, 1)), blockStamps(latest, blockPick[trace.LBA](bad, 13, 12), 2))
		}},
		{"a block holds its own stamp", both, func(s *blockScript, bad bool) {
			s.read(11, blockStamps(s.write(10, 4), blockPick[trace.LBA](bad, 12, 11), 1))
		}},
		{"a fresh drive reads as zeros", both, func(s *blockScript, bad bool) {
			s.read(1<<39, blockPick(bad, blockOnes(1), blockZeros(1)))
		}},
		{"a used drive is stable once read", both, func(s *blockScript, bad bool) {
			s.Setup.Initial = trace.Unknown
			s.read(0, blockTorn(1), blockOnes(1), blockZeros(1))
			s.read(1, blockPick(bad, blockTorn(1), blockOnes(1)))
		}},
		{"a used drive has no stamp", both, func(s *blockScript, bad bool) {
			s.Setup.Initial = trace.Unknown
			s.read(0, blockPick(bad, blockData(s.write(9, 1)), blockTorn(1)))
		}},
		{"write-zeroes is no hint", both, func(s *blockScript, bad bool) {
			w := s.write(60000, 1)
			s.do(trace.WriteZeroes, 0, 1<<16)
			s.read(60000, blockPick(bad, blockData(w), blockZeros(1)))
		}},
		{"a discard keeps or deallocates", both, func(s *blockScript, bad bool) {
			w := s.write(1<<33-2, 3)
			s.do(trace.Discard, 0, 1<<33)
			s.read(w.LBA, blockStamps(w, w.LBA, 1), blockPick(bad, blockOnes(1), blockZeros(1)))
		}},
		{"a discard stays in its range", both, func(s *blockScript, bad bool) {
			s.write(1<<33, 1)
			s.do(trace.Discard, 0, 1<<33+blockPick[trace.Blocks](bad, 0, 1))
			s.read(1<<33, blockZeros(1))
		}},
		{"a deallocated block is stable", both, func(s *blockScript, bad bool) {
			s.Setup.Deallocated = trace.Unknown
			s.do(trace.Discard, 0, 2)
			s.read(0, blockOnes(1), blockZeros(1))
			s.read(0, blockPick(bad, blockZeros(1), blockOnes(1)))
		}},
		{"a reset loses nothing", both, func(s *blockScript, bad bool) {
			w := s.write(0, 1)
			s.restart()
			s.read(0, blockPick(bad, blockZeros(1), blockData(w)))
		}},
		{"each piece is read at its own place", alone, func(s *blockScript, bad bool) {
			r := s.submit(trace.Read, 0, 2)
			s.confirm(s.ring(r, trace.Read, 0, 1, false))
			w := s.write(0, 2)
			s.confirm(s.ring(r, trace.Read, 1, 1, false))
			s.ok(r, blockPick(bad, blockStamps(w, 0, 1), blockZeros(1)), blockStamps(w, 1, 1))
		}},
		{"a later piece carries later stamps", both, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 10, 4)
			s.confirm(s.ring(w, trace.Write, 10, 1, false))
			s.confirm(s.ring(w, trace.Write, 11, 3, false))
			s.ok(w)
			s.read(11, blockStamps(w, blockPick[trace.LBA](bad, 10, 11), 3))
		}},
		{"the token decides whose command it is", alone, func(s *blockScript, bad bool) {
			first, second := s.submit(trace.Write, 0, 1), s.submit(trace.Write, 0, 1)
			s.add(&trace.Observe{Request: first.Request, Token: trace.Token{15: 1}})
			for i := range 2000 {
				s.add(&trace.Observe{Request: second.Request, Token: trace.Token{0: byte(i), 1: byte(i >> 8), 2: 1}})
			}
			d := s.send(second)
			*s.Entries[len(s.Entries)-3].Event.(*trace.Propose) = trace.Propose{Label: second.Request, Token: trace.Token{15: 1}}
			s.confirm(d)
			s.read(0, blockData(blockPick(bad, second, first)))
		}},
		{"many pending requests are told apart", both, func(s *blockScript, bad bool) {
			var writes []*trace.Submit
			for lba := range trace.LBA(600) {
				writes = append(writes, s.submit(trace.Write, lba, 1))
			}
			for _, w := range writes {
				s.confirm(s.send(w))
				s.ok(w)
			}
			s.read(599, blockPick(bad, blockZeros(1), blockData(writes[599])))
		}},
	})
}

func TestOrderOfCommandsInDoubt(t *testing.T) {
	both, alone := []Name{Order, Linearizability}, []Name{Order}
	blockRunRules(t, []blockRule{
		{"a failed atomic write is all or nothing", alone, func(s *blockScript, bad bool) {
			w := s.fail(trace.Write, 0, blockPick[trace.Blocks](bad, 4, 5))
			s.read(0, blockStamps(w, 0, 1))
			s.read(3, blockZeros(1))
		}},
		{"a dropped atomic write is all or nothing", alone, func(s *blockScript, bad bool) {
			w := s.submit(trace.Write, 0, 2)
			s.send(w)
			s.restart()
			s.read(0, blockZeros(1), blockPick(bad, blockStamps(w, 1, 1), blockZeros(1)))
		}},
		{"a later discard hides an atomic write", alone, func(s *blockScript, bad bool) {
			w := s.fail(trace.Write, 0, 2)
			s.do(trace.Discard, blockPick[trace.LBA](bad, 2, 1), 1)
			s.read(0, blockStamps(w, 0, 1), blockZeros(1))
		}},
		{"only a large write tears", alone, func(s *blockScript, bad bool) {
			s.fail(trace.Write, 0, blockPick[trace.Blocks](bad, 4, 5))
			s.read(0, blockTorn(1))
		}},
		{"a torn write holds no other block's stamp", both, func(s *blockScript, bad bool) {
			w := s.fail(trace.Write, 0, 8)
			s.read(0, blockTorn(1), blockZeros(1), blockStamps(w, blockPick[trace.LBA](bad, 3, 2), 1))
		}},
		{"a failed write-zeroes goes block by block", both, func(s *blockScript, bad bool) {
			w := s.write(0, 3)
			s.fail(trace.WriteZeroes, 0, 3)
			s.read(0, blockStamps(w, 0, 1), blockZeros(1), blockPick(bad, blockOnes(1), blockTorn(1)))
		}},
		{"a failed write does not land late", both, func(s *blockScript, bad bool) {
			w := s.fail(trace.Write, 0, 1)
			s.read(0, blockZeros(1))
			s.read(0, blockPick(bad, blockData(w), blockZeros(1)))
		}},
		{"a failed write does not go back", both, func(s *blockScript, bad bool) {
			w := s.fail(trace.Write, 0, 1)
			s.read(0, blockData(w))
			s.read(0, blockPick(bad, blockZeros(1), blockData(w)))
		}},
		{"conflicting commands leave anything", alone, func(s *blockScript, bad bool) {
			first, second := s.submit(trace.Write, 0, 1), s.submit(trace.Write, 0, 1)
			d := s.send(first)
			if bad {
				s.confirm(d)
			}
			e := s.send(second)
			s.confirm(d)
			s.confirm(e)
			s.read(0, blockData(first))
		}},
		{"an unknown opcode leaves anything", alone, func(s *blockScript, bad bool) {
			d := s.send(s.submit(trace.Write, 0, 1))
			d.Command[0] = blockPick[byte](bad, opWrite, 0x19)
			s.confirm(d)
			s.read(0, blockTorn(1))
		}},
		{"a phantom completion confirms nothing", alone, func(s *blockScript, bad bool) {
			s.confirm(s.send(s.submit(trace.Write, 0, 1)))
			s.Entries[len(s.Entries)-1].Event.(*trace.Completion).Phantom = !bad
			s.restart()
			s.read(0, blockZeros(1))
		}},
	})
}

func TestOrderExplainsAStaleRead(t *testing.T) {
	s := newBlockScript()
	old := s.write(100, 8)
	s.write(104, 1)
	s.read(100, blockData(old))
	violations := blockViolations(t, new(Checker), &s.Trace)
	require.Len(t, violations, 2)
	assert.Equal(t, Violation{
		Check: Order, Request: 3, Entries: []int{10, 17, 20},
		Message: "a read returns what doorbell order and NVMe allow: " +
			"request 3 read request 1's data at LBA 104, which should hold request 2's data",
	}, violations[0])
}
