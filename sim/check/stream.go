package check

import (
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// Stream judges a run of any length in bounded memory, one window of its trace at a
// time. The run has one mediator, whose log is in memory. Each window ends with an
// End, when no request is pending, and the next goes on from that state: drivers,
// mappings, the log's sequence numbers and recent tokens carry over.
//
// It runs the checks that need no block contents, and the half of durability that
// judges promises. It does not run order or linearizability.
//
// The zero value is ready for the first window, which holds the mediator's start.
type Stream struct {
	protocol protocolChecker
	blocks   blockChecker
	windows  uint64
	// issued runs parallel to the ledger's tokens, and is thinned once it is longer than thinAt.
	issued []streamToken
	thinAt int
}

type streamToken struct {
	bits   trace.Token
	window uint64
}

// streamTokens is how many dead tokens of each driver are remembered at least. An older
// one must read as forged, so this is well past what a mediator remembers.
const streamTokens = 1024

// Check judges the next window. A violation's entries are indexes into that window.
func (s *Stream) Check(window *trace.Trace) Report {
	if s.windows++; s.windows == 1 {
		s.protocol.begin(window)
	} else {
		s.protocol.resume(window)
	}
	violations, malformed := s.protocol.follow(window)
	report := Report{Violations: violations}
	if malformed != "" {
		report.Inconclusive = []string{malformed}
	} else if !s.protocol.finished {
		report.Inconclusive = []string{"the window breaks off before its end"}
	}
	if malformed == "" && slices.ContainsFunc(window.Entries, promisesDurability) {
		for _, v := range s.blocks.check(window) {
			if v.Check == Durability {
				report.Violations = append(report.Violations, v)
			}
		}
	}
	slices.SortStableFunc(report.Violations, func(a, b Violation) int {
		return slices.Index(allNames[:], a.Check) - slices.Index(allNames[:], b.Check)
	})
	excuseDrivers(report.Violations)
	s.rememberTokens(window)
	return report
}

func promisesDurability(entry trace.Entry) bool {
	submit, ok := entry.Event.(*trace.Submit)
	return ok && (submit.Durable || submit.Op == trace.Flush)
}

// resume moves every mark of an earlier window's entry to before this one's first.
func (p *protocolChecker) resume(window *trace.Trace) {
	l := &p.ledger
	for len(l.pending) > 0 { // the last window's End has reported them
		l.retire(l.pending[0])
	}
	l.closeProposal()
	l.setup, l.entries, l.entry = &window.Setup, window.Entries, 0
	for _, mark := range [...]*int{&l.stopEntry, &l.doomEntry, &l.resetEntry, &l.crashEntry, &p.results.stopOwedEntry} {
		*mark = min(*mark, 0)
	}
	for i := range l.outstanding {
		l.outstanding[i].entry = 0
	}
	for i := range p.log.open {
		p.log.open[i].entry = 0
	}
	for i := range l.host.mappings {
		l.host.mappings[i].entry = 0
	}
	for i := range l.drivers {
		if d := &l.drivers[i]; d.since == l.changeEntry {
			d.since = 0
		} else {
			d.messages, d.since = 0, 0
		}
	}
	l.firstEntry, l.changeEntry, l.lastReset.lastEntry = noEntry, 0, noEntry
	clear(l.slotEntries[:])
	p.log.forgotten += uint64(len(p.log.kept))
	p.log.kept, p.log.failed, p.log.unrung = p.log.kept[:0], p.log.failed[:0], nil
	p.refinement.first, p.silence.first, p.tokens.first, p.dma.first, p.results.first = nil, nil, nil, nil, nil
	p.log.first, p.progress.first, p.panics.first, p.livelock.first = nil, nil, nil, nil
	p.finished = false
}

func (s *Stream) rememberTokens(window *trace.Trace) {
	l := &s.protocol.ledger
	for i := 0; i < len(window.Entries) && len(s.issued) < len(l.tokens); i++ {
		if e, ok := window.Entries[i].Event.(*trace.Observe); ok && e.Reason == trace.Accepted {
			token := &l.tokens[len(s.issued)]
			token.entry, token.fateEntry = noEntry, noEntry
			s.issued = append(s.issued, streamToken{e.Token, s.windows})
		}
	}
	if len(s.issued) > s.thinAt && l.liveTokens == 0 {
		s.thinTokens()
		s.thinAt = 2*len(s.issued) + streamTokens
	}
}

// thinTokens keeps each driver's latest, by whole windows: within one, tokens do not die in the order of their issue.
func (s *Stream) thinTokens() {
	l := &s.protocol.ledger
	type tally struct {
		kept   int
		window uint64
	}
	tallies, first := map[trace.DriverID]tally{}, len(s.issued)
	for i, token := range slices.Backward(s.issued) {
		driver := l.tokens[i].driver
		if t := tallies[driver]; t.kept < streamTokens || t.window == token.window {
			tallies[driver] = tally{t.kept + 1, token.window}
			first--
			s.issued[first], l.tokens[first] = token, l.tokens[i]
		}
	}
	s.issued, l.tokens = slices.Delete(s.issued, 0, first), slices.Delete(l.tokens, 0, first)
	l.byBits.reset()
	for i := range s.issued {
		l.byBits.put(tokenKey(&s.issued[i].bits), i)
	}
}
