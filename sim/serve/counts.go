package serve

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// maxNotices keeps a client from flooding the operator's terminal.
	maxNotices      = 5
	maxInconclusive = 100
)

func (d *device) count(r *nbd.Request) {
	s := d.summary
	s.Requests++
	s.Operations[verbs[r.Command].String()]++
	switch {
	case r.Err != nil:
		s.Failed++
		return
	case r.Command == nbd.Read:
		s.BytesRead += uint64(r.Length)
	case r.Command == nbd.Write:
		s.BytesWritten += uint64(r.Length)
	}
	d.acknowledgedDurable = d.acknowledgedDurable || r.Durable || r.Command == nbd.Flush
}

func (d *device) note(window *sim.Result) {
	d.summary.Windows++
	d.coverage = window.Coverage
	d.digest = sha256.Sum256(binary.LittleEndian.AppendUint64(d.digest[:], window.Digest))
	for _, entry := range window.Trace.Entries {
		if e, ok := entry.Event.(*trace.Dispatch); ok && e.Driver == trace.DriverID(fallbackDriver) {
			d.summary.Handovers++
		}
	}
	for _, v := range window.Violations {
		if d.calls[0].Step.Driver == readBackDriver {
			v.Message += ", in the final read-back"
		}
		d.addViolation(v, window.Trace)
	}
	for _, reason := range window.Inconclusive {
		d.partlyChecked = true
		d.inconclusive("%s", reason)
	}
}

func (d *device) addViolation(v check.Violation, window *trace.Trace) {
	s := d.summary
	if i := slices.IndexFunc(s.Violations, func(first Violation) bool { return first.Check == v.Check && first.Blame == v.Blame }); i >= 0 {
		s.Violations[i].Times++
		return
	}
	s.Violations = append(s.Violations, Violation{
		Check: v.Check, Blame: v.Blame, Seed: d.Seed, Window: s.Windows, Times: 1, Message: v.Message, Events: window.Lines(v.Entries),
	})
	d.progress("%s: %s", v.Check, v.Message)
}

func (d *device) inconclusive(format string, args ...any) {
	s := d.summary
	if reason := fmt.Sprintf(format, args...); len(s.Inconclusive) < maxInconclusive && !slices.Contains(s.Inconclusive, reason) {
		s.Inconclusive = append(s.Inconclusive, reason)
		d.progress("%s", reason)
	}
}

// notify counts an event, and reports the first few.
func (d *device) notify(count *uint64, what string, cause error) {
	if *count++; *count < maxNotices {
		d.progress("%s: %v", what, cause)
	} else if *count == maxNotices {
		d.progress("%s: %v; more are only counted", what, cause)
	}
}

func (d *device) finish() *Summary {
	s := d.summary
	if s.Windows > 0 {
		d.progress("reading back")
		d.readBack()
		d.countCoverage()
	}
	d.OnProgress = nil // the rest is in the summary
	s.BlocksRead, s.Digest = BlocksRead(d.session.BlocksRead()), fmt.Sprintf("%x", d.digest)
	switch {
	case s.Requests == 0:
		d.inconclusive("no client made a request")
	case d.session.Err() != nil:
		d.inconclusive("serving stopped, and later requests failed: %v", d.session.Err())
	case s.BlocksRead.Judged == 0:
		d.inconclusive("no block was read whose contents were known")
	case len(d.Moves) > 0 && len(s.Strikes) == 0:
		d.inconclusive("no hostile move was made")
	}
	for _, name := range append(check.Names(), Contents) {
		s.Checks[name] = d.status(name)
	}
	s.Verdict = sim.VerdictOf(len(s.Violations), len(s.Inconclusive))
	return s
}

func (d *device) countCoverage() {
	s := d.summary
	s.Commands = d.coverage.Commands
	for _, reason := range d.coverage.Rejections() {
		s.Rejections[reason.Name] = reason.Times
	}
	for _, move := range d.coverage.Moves() {
		if move.Strikes > 0 {
			s.Strikes[move.Move.String()] = move.Strikes
		}
	}
}

func (d *device) status(name check.Name) Status {
	switch s := d.summary; {
	case slices.ContainsFunc(s.Violations, func(v Violation) bool { return v.Check == name }):
		return Violated
	case s.Commands == 0, name == check.Order, name == check.Linearizability,
		name == Contents && s.BlocksRead.Judged == 0,
		name == check.Durability && (!d.acknowledgedDurable || d.geometry.NoCache):
		return NotRun
	case name == check.Durability, d.partlyChecked: // no power is cut, so only the commands behind each acknowledgement are checked
		return Partial
	}
	return Passed
}
