package manual

import (
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// example is the transcript of the events and messages for one request.
type example struct{ Title, Exchange string }

var exampleRequests = []struct{ title, device, mediator, request string }{
	{"A read within one page", "", "", "read r1 100 2 offset=512"},
	{"A durable write of one page's worth that touches two, past LBA 2^32", "blocks=0x200000000", "", "write r1 0x100000010 8 durable offset=4"},
	{"A read with a PRP list", "block-bytes=4096", "", "read r1 7 3 offset=512 scatter"},
	{"The longest list that needs no chain", "block-bytes=4096 transfer-pages=1024", "", "write r1 0 513"},
	{"The shortest chained list", "block-bytes=4096 transfer-pages=1024", "", "write r1 0 514"},
	{"A durable write in pieces, where FUA is not trusted", "transfer-pages=2", "distrust-fua", "write r1 40 19 durable offset=1024"},
	{"A write-zeroes", "", "", "write-zeroes r1 16 300"},
	{"A discard too long for one range", "blocks=0x200000000", "", "discard r1 5 0x100000001"},
	{"A flush", "", "", "flush r1"},
}

// examples records each of exampleRequests under the real mediator. It leaves out any that the
// specification does not let the reference driver finish without a refusal.
func examples(s *spec.Spec) (list []example, err error) {
	for _, r := range exampleRequests {
		text := fmt.Sprintf("doorbell-scenario 1\ndevice %s\nmediator depth=2 %s\ndriver d1 transcriber\n%s\nfinish r1\nexpect r1 ok\n", r.device, r.mediator, r.request)
		script, err := scenario.Parse(r.title, []byte(text))
		if err != nil {
			return nil, err
		}
		transcript := &transcriber{driver: reference.New()}
		result, err := sim.Run(script, sim.Options{Spec: s, Drivers: map[string]driver.Factory{
			"transcriber": func() driver.Driver { return transcript },
		}})
		if err == nil && result.Verdict == sim.Pass && !transcript.refused {
			list = append(list, example{r.title, transcript.text.String()})
		}
	}
	return list, nil
}

// transcriber wraps a driver, and writes down its events and its messages.
type transcriber struct {
	driver  driver.Driver
	out     driver.Sender
	text    strings.Builder
	refused bool
}

func (s *transcriber) writeLine(format string, args ...any) {
	fmt.Fprintf(&s.text, format+"\n", args...)
}

func (s *transcriber) Handle(event driver.Event, out driver.Sender) {
	switch e := event.(type) {
	case *driver.Hello:
		s.writeLine("<- Hello Namespace=%d BlockBytes=%d Capacity=%d MaxTransfer=%d MaxZeroes=%d MaxDiscard=%d TrustFUA=%t",
			e.Namespace, e.BlockBytes, e.Capacity, e.MaxTransfer, e.MaxZeroes, e.MaxDiscard, e.TrustFUA)
		for slot, pages := range e.ListPages {
			s.writeLine("     ListPages[%d] %s", slot, addresses(pages))
		}
	case *driver.Dispatch:
		s.writeLine("<- Dispatch Request=%d Op=%v LBA=%d Blocks=%d Durable=%t", e.Request, e.Op, e.LBA, e.Blocks, e.Durable)
	case *driver.Observation:
		s.writeLine("<- Observation FreeSlots=%#b Done=%d AllFUA=%t InFlight=%t Busy=%t OffsetBytes=%d", e.FreeSlots, e.Done, e.AllFUA, e.InFlight, e.Busy, e.OffsetBytes)
		if len(e.Pages) > 0 {
			s.writeLine("     Pages %s", addresses(e.Pages))
		}
	case *driver.Verdict:
		s.writeLine("<- Verdict Reason=%v", e.Reason)
		s.refused = s.refused || e.Reason != driver.Accepted
	case *driver.Progress:
		s.writeLine("<- Progress Done=%d Ended=%t", e.Done, e.Ended)
	}
	s.out = out
	s.driver.Handle(event, s)
}

func (s *transcriber) Observe(id driver.RequestID) {
	s.writeLine("-> Observe")
	s.out.Observe(id)
}

func (s *transcriber) Propose(p *driver.Proposal) {
	c := &p.Command
	s.writeLine("-> Propose %v in slot %d, PRP1=%#x PRP2=%#x", c.Opcode(), c.ID(), c.PRP1(), c.PRP2())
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
