package manual

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/batcher"
	"github.com/doorbell/doorbell/mediator/driver/merger"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// example is the transcript of the events and messages of one run.
type example struct{ Title, Exchange string }

// exampleRun has the parts of a scenario, with one request to a line. spoils is the transcriber's.
type exampleRun struct {
	title, device, mediator, requests string
	spoils                            bool
}

var exampleRequests = []exampleRun{
	{title: "A read within one page", requests: "read r1 100 2 offset=512"},
	{title: "A durable write of one page's worth that touches two, past LBA 2^32", device: "blocks=0x200000000", requests: "write r1 0x100000010 8 durable offset=4"},
	{title: "A read with a PRP list", device: "block-bytes=4096", requests: "read r1 7 3 offset=512 scatter"},
	{title: "The longest list that needs no chain", device: "block-bytes=4096 transfer-pages=1024", requests: "write r1 0 513"},
	{title: "The shortest chained list", device: "block-bytes=4096 transfer-pages=1024", requests: "write r1 0 514"},
	{title: "A durable write in pieces, where FUA is not trusted", device: "transfer-pages=2", mediator: "distrust-fua", requests: "write r1 40 19 durable offset=1024"},
	{title: "A write-zeroes", requests: "write-zeroes r1 16 300"},
	{title: "A discard too long for one range", device: "blocks=0x200000000", requests: "discard r1 5 0x100000001"},
	{title: "A flush", requests: "flush r1"},
}

// threeWrites are adjacent. Only the first buffer begins inside a page, and only the last ends inside one.
const threeWrites = "write r1 100 4 offset=2048\nwrite r2 104 16 durable scatter\nwrite r3 120 2"

var exampleJoins = []exampleRun{
	{title: "Three adjacent writes as one command, with FUA for the one that is durable", requests: threeWrites},
	{title: "A wrong join, which the gate would fail: the last two entries of its PRP list are swapped", requests: threeWrites, spoils: true},
	{title: "Two durable writes that share a command, and then a flush", mediator: "distrust-fua", requests: "write r1 0 8 durable\nwrite r2 8 8 durable"},
	{title: "Two discards, far apart, as the ranges of one command", requests: "discard r1 5000 10\ndiscard r2 20 300"},
}

// examples records each of exampleRequests under the real mediator. It leaves out any that the
// specification lets neither the reference driver nor the batcher, which never sets FUA, finish without a refusal.
func examples(s *spec.Spec) (list []example, err error) {
	for _, r := range exampleRequests {
		recorded, err := record(s, []exampleRun{r}, reference.New, false)
		if err == nil && len(recorded) == 0 {
			recorded, err = record(s, []exampleRun{r}, batcher.New, false)
		}
		if err != nil {
			return nil, err
		}
		list = append(list, recorded...)
	}
	return list, nil
}

// joinExamples does the same for exampleJoins and the merger. It also leaves out any that shows no join.
func joinExamples(s *spec.Spec) ([]example, error) { return record(s, exampleJoins, merger.New, true) }

func record(s *spec.Spec, runs []exampleRun, factory driver.Factory, wantsJoin bool) (list []example, err error) {
	for _, r := range runs {
		text := fmt.Sprintf("doorbell-scenario 1\ndevice %s\nmediator depth=2 members=%d %s\ndriver d1 transcriber\n%s\n", r.device, driver.MaxMembers, r.mediator, r.requests)
		for i := range 1 + strings.Count(r.requests, "\n") {
			text += fmt.Sprintf("finish r%d\nexpect r%[1]d ok\n", i+1)
		}
		script, err := scenario.Parse(r.title, []byte(text))
		if err != nil {
			return nil, err
		}
		transcript := &transcriber{driver: factory(), spoils: r.spoils}
		result, err := sim.Run(script, sim.Options{Spec: s, Drivers: map[string]driver.Factory{
			"transcriber": func() driver.Driver { return transcript },
		}})
		// A spoilt join is a wrong proposal, so that run does not pass.
		if err == nil && (result.Verdict == sim.Pass || r.spoils) && transcript.refused == r.spoils && transcript.joined == wantsJoin {
			list = append(list, example{r.title, transcript.text.String()})
		}
	}
	return list, nil
}

// transcriber wraps a driver, and writes down its events and its messages, up to the first refusal.
type transcriber struct {
	driver driver.Driver
	out    driver.Sender
	text   strings.Builder
	// tokens are those seen so far. The transcript calls them t1, t2 and so on.
	tokens []driver.Token
	// spoils has it swap the last two PRP entries of the first join.
	spoils          bool
	refused, joined bool
}

// member names a request and its token.
func (s *transcriber) member(id driver.RequestID, token driver.Token) string {
	return fmt.Sprintf("Request=%d Token=t%d", id, 1+slices.Index(s.tokens, token))
}

func (s *transcriber) writeLine(format string, args ...any) {
	if !s.refused {
		fmt.Fprintf(&s.text, format+"\n", args...)
	}
}

func (s *transcriber) Handle(event driver.Event, out driver.Sender) {
	switch e := event.(type) {
	case *driver.Hello:
		s.writeLine("<- Hello Namespace=%d BlockBytes=%d Capacity=%d MaxTransfer=%d MaxZeroes=%d MaxDiscard=%d TrustFUA=%t",
			e.Namespace, e.BlockBytes, e.Capacity, e.MaxTransfer, e.MaxZeroes, e.MaxDiscard, e.TrustFUA)
		most := e.MaxMembers
		s.writeLine("     MaxRanges=%d AtomicBlocks=%d MaxMembers: read %d, write %d, flush %d, write-zeroes %d, discard %d",
			e.MaxRanges, e.AtomicBlocks, most[driver.Read], most[driver.Write], most[driver.Flush], most[driver.WriteZeroes], most[driver.Discard])
		for slot, pages := range e.ListPages {
			s.writeLine("     ListPages[%d] %s", slot, addresses(pages))
		}
	case *driver.Dispatch:
		s.writeLine("<- Dispatch Request=%d Op=%v LBA=%d Blocks=%d Durable=%t", e.Request, e.Op, e.LBA, e.Blocks, e.Durable)
	case *driver.Observation:
		s.tokens = append(s.tokens, e.Token)
		s.writeLine("<- Observation %s FreeSlots=%#b Done=%d AllFUA=%t InFlight=%t Busy=%t OffsetBytes=%d",
			s.member(e.Request, e.Token), e.FreeSlots, e.Done, e.AllFUA, e.InFlight, e.Busy, e.OffsetBytes)
		if len(e.Pages) > 0 {
			s.writeLine("     Pages %s", addresses(e.Pages))
		}
	case *driver.Verdict:
		s.writeLine("<- Verdict %s Reason=%v", s.member(e.Request, e.Token), e.Reason)
		if e.Reason != driver.Accepted {
			s.writeLine("     Member=%d Clause=%q Field=%q Want=%#x Got=%#x", e.Member, e.Clause, e.Field, e.Want, e.Got)
			s.refused = true
		}
	case *driver.Progress:
		s.writeLine("<- Progress Request=%d Done=%d Ended=%t", e.Request, e.Done, e.Ended)
	}
	s.out = out
	s.driver.Handle(event, s)
}

func (s *transcriber) Observe(id driver.RequestID) {
	s.writeLine("-> Observe Request=%d", id)
	s.out.Observe(id)
}

func (s *transcriber) Propose(p *driver.Proposal) {
	if last := len(p.Side) - nvme.PRPBytes; s.spoils && len(p.Joined) > 0 && last >= nvme.PRPBytes {
		spoilt, before := *p, last-nvme.PRPBytes
		spoilt.Side = slices.Concat(p.Side[:before], p.Side[last:], p.Side[before:last])
		p, s.spoils = &spoilt, false
	}
	c := &p.Command
	s.writeLine("-> Propose %v in slot %d, PRP1=%#x PRP2=%#x", c.Opcode(), c.ID(), c.PRP1(), c.PRP2())
	s.writeLine("     %s", s.member(p.Request, p.Token))
	for i, other := range p.Joined {
		s.writeLine("     Joined[%d]: %s", i, s.member(other.Request, other.Token))
		s.joined = s.joined || !s.refused
	}
	const rowBytes = 16
	for at := 0; at < len(c); at += rowBytes {
		s.writeLine("     byte %2d: % x", at, c[at:at+rowBytes])
	}
	if c.Opcode() == nvme.OpDatasetManagement {
		for i := range c.Ranges() {
			s.writeLine("     Side, range %d: % x = %+v", i, p.Side[i*nvme.RangeBytes:][:nvme.RangeBytes], nvme.RangeAt(p.Side, i))
		}
	} else if len(p.Side) > 0 {
		entries := make([]nvme.IOVA, len(p.Side)/nvme.PRPBytes)
		for i := range entries {
			entries[i] = nvme.PRPAt(p.Side, i)
		}
		s.writeLine("     Side, %d bytes: %s", len(p.Side), addresses(entries))
	}
	s.out.Propose(p)
}

// addresses shows the ends of a long list, which is where lists go wrong.
func addresses(list []nvme.IOVA) string {
	const head, tail = 2, 4
	var words []string
	for i, address := range list {
		if i < head || i >= len(list)-tail {
			words = append(words, fmt.Sprintf("[%d]=%#x", i, address))
		} else if i == head {
			words = append(words, "...")
		}
	}
	return strings.Join(words, " ")
}
