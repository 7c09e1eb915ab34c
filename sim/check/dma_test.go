package check

import (
	"testing"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestDMA(t *testing.T) {
	offset := func(by int) func(*script) {
		return func(s *script) {
			r := s.submit(trace.Submit{Op: trace.Write, Blocks: 1, OffsetBytes: 512})
			p := s.whole(r)
			setWord(p.Command[24:], bufferPage(r, 0)+trace.IOVA(512+by))
			s.accept(p)
		}
	}
	unmapLists := &trace.Unmap{Address: scriptLists}
	runScripts(t, DMA, BlameMediator, []scriptCase{
		{"before the data", "a PRP names bytes 508 to 1019", offset(-4)},
		{"past the data", "bytes 512 to 1023 of its buffer", offset(4)},
		{"exactly the data", "", offset(0)},
		{"another's buffer", "0x100000000, which is not in its mapped buffer", func(s *script) { s.write(); spoiled(trace.Write, 8, commandByte(28, 1))(s) }},
		{"second page", "not in its mapped buffer", spoiled(trace.Read, 16, commandByte(33, 0x10))},
		{"list entry", "not in its mapped buffer", spoiled(trace.Read, 24, sideByte(9, 0x10))},
		{"entry past a chain", "not in its mapped buffer", spoiled(trace.Read, 514*8, sideByte(4096+12, 9))},
		{"unmapped list", "mapped nothing", spoiled(trace.Read, 24, commandByte(35, 1))},
		{"unmapped chain", "mapped nothing", spoiled(trace.Read, 514*8, sideByte(4091, 1))},
		{"list cut short", "PRP list of request 1 runs into", spoiled(trace.Read, 24, shorterSide)},
		{"unmapped ranges", "mapped nothing", spoiled(trace.Discard, 8, commandByte(27, 1))},
		{"ranges cut short", "ranges of request 1 run into", spoiled(trace.Discard, 8, shorterSide)},
		{"no request", "for no pending request", spoiled(trace.Write, 8, func(p *trace.Propose) { p.Token[7]++ })},

		{"writable write", "device writes true", func(s *script) { s.write(); lastOf[*trace.Map](s).DeviceWrites = true }},
		{"readable read", "device reads true", func(s *script) { s.ask(trace.Read, 0, 1); lastOf[*trace.Map](s).DeviceReads = true }},
		{"own memory both ways", "both to read and to write", func(s *script) { lastOf[*trace.Map](s).DeviceWrites = true }},
		{"spare page", "holds none of its data", func(s *script) { s.write(); lastOf[*trace.Map](s).FirstPage++ }},
		{"buffer of a flush", "has no data", func(s *script) { s.ask(trace.Flush, 0, 0); s.add(&trace.Map{Request: 1}) }},
		{"buffer of nobody", "never submitted", func(s *script) { s.add(&trace.Map{Request: 1}) }},
		{"mapped over", "mapped again", func(s *script) { s.add(&trace.Map{Address: bufferPage(s.write(), 0)}) }},

		{"buffer unmapped early", "its buffer at", func(s *script) { s.add(&trace.Unmap{Address: bufferPage(s.send(s.write()), 0)}) }},
		{"buffer unmapped at a crash", "its buffer at", func(s *script) {
			r := s.send(s.write())
			s.add(&trace.Crash{}, &trace.Unmap{Address: bufferPage(r, 0)})
		}},
		{"list unmapped early", "its list page at", func(s *script) { s.send(s.ask(trace.Write, 0, 24)); s.add(unmapLists) }},
		{"list unmapped once halted", "", func(s *script) {
			s.send(s.ask(trace.Write, 0, 24))
			s.add(&trace.Crash{}, &trace.Reset{}, &trace.Halted{}, unmapLists)
		}},
		{"mapped after the result", "still mapped", func(s *script) { s.finish(s.send(s.ask(trace.Write, 0, 24))); dropLast[*trace.Unmap](s) }},
		{"mapped after a refusal", "still mapped", func(s *script) { s.write(); dropLast[*trace.Dispatch](s); s.add(&trace.Refusal{Request: 1}) }},
		{"fault", "tried to write 0x5000", func(s *script) { s.add(&trace.DMAFault{Address: 0x5000, Writing: true}) }},
		{"damage", "canary", func(s *script) { s.finish(s.send(s.write())).Damage = "the canary" }},
	})
}
