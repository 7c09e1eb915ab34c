package check

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

// spoiled accepts a proposal for a whole request after changing it.
func spoiled(op trace.Op, blocks trace.Blocks, change func(*trace.Propose)) func(*script) {
	return func(s *script) {
		var p *trace.Propose
		switch r := s.ask(op, 100, blocks); op {
		case trace.Flush:
			p = s.flush(r)
		case trace.Discard:
			p = s.discard(r, 1, uint32(blocks)-1)
		default:
			p = s.whole(r)
		}
		change(p)
		s.accept(p)
	}
}

func commandByte(at int, value byte) func(*trace.Propose) {
	return func(p *trace.Propose) { p.Command[at] = value }
}

func sideByte(at int, value byte) func(*trace.Propose) {
	return func(p *trace.Propose) { p.Side[at] = value }
}

func longerSide(p *trace.Propose)  { p.Side = append(p.Side, make([]byte, 8)...) }
func shorterSide(p *trace.Propose) { p.Side = p.Side[:len(p.Side)-8] }
func unspoiled(*trace.Propose)     {}

func TestRefinementOfCommands(t *testing.T) {
	runScripts(t, Refinement, BlameMediator, []scriptCase{
		{"wrong LBA", "request 1 asked for LBA 100, the device was told 200", spoiled(trace.Write, 8, commandByte(40, 200))},
		{"wrong namespace", "namespace 1, the device was told 2", spoiled(trace.Write, 8, commandByte(4, 2))},
		{"wrong opcode", "needs opcode 0x01, the device was told 0x02", spoiled(trace.Write, 8, commandByte(0, 2))},
		{"write for a flush", "needs opcode 0x00", spoiled(trace.Flush, 0, commandByte(0, 1))},
		{"slot past the depth", "slot below 4", spoiled(trace.Write, 8, commandByte(2, 4))},
		{"last slot", "", spoiled(trace.Write, 8, commandByte(2, 3))},
		{"needless split", "8 blocks, which fit one command", spoiled(trace.Write, 8, commandByte(48, 6))},
		{"piece past the limit", "at most 64 blocks, the device was told 65", func(s *script) { s.accept(s.piece(s.long(), 0, 65)) }},
		{"piece past the end", "at most 36 blocks", func(s *script) { r := s.long(); s.carry(s.piece(r, 0, 64)); s.accept(s.piece(r, 0, 37)) }},
		{"piece twice", "LBA 1001, the device was told 1000", func(s *script) {
			r := s.long()
			s.carry(s.piece(r, 0, 1))
			p := s.piece(r, 0, 1)
			p.Command[40]--
			s.accept(p)
		}},
		{"piece after the last", "no block left", func(s *script) { r := s.durableWrite(); s.carry(s.whole(r)); s.accept(s.piece(r, 0, 1)) }},
		{"two at a time", "has a command outstanding", func(s *script) { r := s.long(); s.accept(s.piece(r, 0, 1)); s.accept(s.piece(r, 1, 1)) }},
		{"after a failure", "had a command fail", func(s *script) { r := s.send(s.write()); s.complete(r, statusWriteFault); s.send(r) }},
		{"held slot", "slot 0, which is held", func(s *script) { s.send(s.write()); s.accept(s.piece(s.long(), 0, 1)) }},

		{"needless FUA", "told to use FUA", spoiled(trace.Write, 8, commandByte(51, 0x40))},
		{"needless flush", "did not ask to be durable", func(s *script) { r := s.write(); s.carry(s.whole(r)); s.accept(s.flush(r)) }},
		{"early flush", "8 blocks to go", func(s *script) { s.accept(s.flush(s.durableWrite())) }},
		{"flush after FUA", "durable by FUA", func(s *script) { r := s.durableWrite(); s.carry(withFUA(s.whole(r))); s.accept(s.flush(r)) }},
		{"flush after untrusted FUA", "", func(s *script) {
			s.Setup.TrustFUA = false
			r := s.durableWrite()
			s.carry(withFUA(s.whole(r)))
			s.accept(s.flush(r))
		}},
		{"second flush", "has had its flush", func(s *script) { r := s.ask(trace.Flush, 0, 0); s.carry(s.flush(r)); s.accept(s.flush(r)) }},
		{"side on a flush", "needs 0 side bytes", spoiled(trace.Flush, 0, longerSide)},
		{"side on write zeroes", "needs 0 side bytes", spoiled(trace.WriteZeroes, 8, longerSide)},
		{"stray bit", "bit 23 to be clear, the device was told to set it in dword 12", spoiled(trace.WriteZeroes, 8, commandByte(50, 0x80))},

		{"wrong PRP1", "has its data at 0x100000000", spoiled(trace.Write, 8, commandByte(25, 2))},
		{"PRP2 for one page", "needs no PRP2", spoiled(trace.Write, 8, commandByte(33, 0x10))},
		{"wrong second page", "has its data at 0x100002000", spoiled(trace.Write, 9, commandByte(33, 0))},
		{"side for two pages", "needs 0 side bytes", spoiled(trace.Write, 16, longerSide)},
		{"another slot's list", "list page at 0x100000", spoiled(trace.Write, 17, commandByte(33, 0x30))},
		{"wrong list entry", "has its data at 0x100004000", spoiled(trace.Write, 17, sideByte(9, 0x20))},
		{"short list", "1 more pages", spoiled(trace.Write, 17, shorterSide)},
		{"trailing entry", "needs 16 side bytes", spoiled(trace.Write, 17, longerSide)},
		{"list that just fits", "", spoiled(trace.Write, 513*8, unspoiled)},
		{"needless chain", "has its data at", spoiled(trace.Write, 513*8, func(p *trace.Propose) { setWord(p.Side[4088:], listPage(0, 1)) })},
		{"chained list", "", spoiled(trace.Write, 514*8, unspoiled)},
		{"wrong chain", "list page at 0x101000", spoiled(trace.Write, 514*8, sideByte(4089, 0x20))},
		{"too few list pages", "has 1 list pages", func(s *script) {
			lastOf[*trace.Start](s).ListPages[0] = []trace.IOVA{scriptLists}
			s.send(s.ask(trace.Write, 0, 514*8))
		}},
		{"unmapped page", "no mapping for page 0", func(s *script) { r := s.write(); dropLast[*trace.Map](s); s.send(r) }},

		{"discard as a hint", "deallocate", spoiled(trace.Discard, 8, commandByte(44, 0))},
		{"ranges elsewhere", "list page at", spoiled(trace.Discard, 8, commandByte(25, 0x10))},
		{"range count", "needs 16 side bytes", spoiled(trace.Discard, 8, commandByte(40, 0))},
		{"gap in ranges", "LBA 101, the device was told 102", spoiled(trace.Discard, 8, sideByte(24, 102))},
		{"empty range", "to discard 0 blocks in range 1", spoiled(trace.Discard, 1, unspoiled)},
		{"range attributes", "attributes", spoiled(trace.Discard, 8, sideByte(16, 1))},
		{"long discard", "the device was told 9", spoiled(trace.Discard, 8, sideByte(20, 8))},
	})
}

func TestRefinementFixesEveryBit(t *testing.T) {
	var checker Checker
	for _, op := range []trace.Op{trace.Read, trace.Write, trace.Flush, trace.WriteZeroes, trace.Discard} {
		for bit := range 512 {
			s := newScript()
			spoiled(op, 8, func(p *trace.Propose) { p.Command[bit/8] ^= 1 << (bit % 8) })(s)
			recordAll(&checker, &s.Trace, Options{Unstamped: true})
			// A discard's slot is fixed by the list page that it names.
			otherSlot := (bit == 16 || bit == 17) && op != trace.Discard
			require.Equal(t, otherSlot, checker.refinement.first == nil, fmt.Sprint(op, " bit ", bit))
		}
	}
}

func TestRefinementOfTheDoorbell(t *testing.T) {
	overlap := func(first, second trace.Op, lba trace.LBA) func(*script) {
		return func(s *script) {
			a, b := s.ask(first, 100, 8), s.ask(second, lba, 8)
			p := s.piece(b, 1, 8)
			s.send(a)
			s.accept(p)
		}
	}
	after := func(event trace.Event) func(*script) {
		return func(s *script) { p := s.whole(s.write()); s.add(event); s.accept(p) }
	}
	runScripts(t, Refinement, BlameMediator, []scriptCase{
		{"unproposed", "no driver was proposing", func(s *script) { s.send(s.write()); dropLast[*trace.Propose](s) }},
		{"twice", "twice", func(s *script) { insertBeforeLast[*trace.Verdict](s, s.send(s.write()).sent) }},
		{"repaired", "in dword 10, the device was told 0x00000065", func(s *script) { s.send(s.write()).sent.Command[40]++ }},
		{"other side", "differ from byte 9", func(s *script) { s.send(s.ask(trace.Write, 0, 17)).sent.Side[9]++ }},
		{"no request", "never issued", spoiled(trace.Write, 8, func(p *trace.Propose) { p.Token[7]++ })},
		{"ended request", "had ended", func(s *script) { r := s.write(); p := s.whole(r); s.end(r, trace.NotStarted); s.accept(p) }},
		{"the token decides", "LBA 1000", func(s *script) {
			p := s.whole(s.ask(trace.WriteZeroes, 0, 8))
			p.Token = s.observe(s.long()).Token
			s.accept(p)
		}},
		{"id FFFFh", "0xffff", func(s *script) { s.serial = 0xfffd; s.send(s.write()) }},
		{"id in use", "which an outstanding command has", func(s *script) {
			p := s.piece(s.long(), 1, 1)
			s.send(s.write())
			s.serial--
			s.accept(p)
		}},
		{"write over a read", "overlaps an outstanding command of request 1 at LBA 107", overlap(trace.Read, trace.Write, 107)},
		{"read over a write", "overlaps", overlap(trace.Write, trace.Read, 93)},
		{"read over a read", "", overlap(trace.Read, trace.Read, 100)},
		{"neighbours", "", overlap(trace.Write, trace.Write, 108)},
		{"flush beside a write", "", func(s *script) {
			s.send(s.ask(trace.Write, 0, 8))
			s.accept(s.plan(s.ask(trace.Flush, 0, 0), opFlush, 1))
		}},

		{"after a stop", "after a fail-stop", after(&trace.Stop{})},
		{"after a failed append", "failed log append", after(&trace.LogAppend{Failed: true})},
		{"after a stray completion", "matches no outstanding", after(&trace.Completion{ID: 77})},
		{"after an unlisted status", "does not list", func(s *script) { s.complete(s.send(s.write()), statusUnlisted); s.send(s.write()) }},
		{"during a reset", "had not halted", after(&trace.Reset{})},
		{"after a crash", "after a crash", after(&trace.Crash{})},
		{"after a power cut", "no mediator was up", after(&trace.PowerCut{})},
		{"enabled before the halt", "enabled before it had halted", func(s *script) { s.add(&trace.Crash{}); s.boot(); dropLast[*trace.Halted](s) }},
		{"start record before the halt", "start record was logged before", func(s *script) {
			s.add(&trace.Crash{}, &trace.Reset{})
			s.log(trace.Record{Kind: trace.StartRecord})
		}},
		{"start with no reset", "came up before", func(s *script) { s.add(&trace.Crash{}, &trace.Start{}) }},
		{"lost request", "lost to a crash", func(s *script) { p := s.whole(s.write()); s.add(&trace.Crash{}); s.boot(); s.accept(p) }},
	})
}
