package gate

import (
	"fmt"
	"strings"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/sim/trace"
)

// idlesOfStall is enough for a driver to have had a tick, and the time to act on it.
const idlesOfStall = 3

// judge reads one trace for the first thing that the gated driver did wrong, and for what it achieved.
// It takes the mediator's verdicts as true, since the safety checks verify them.
type judge struct {
	trace *trace.Trace
	// index is that of the entry being read.
	index int

	// instances are in the order in which the factory made them; attached holds those of the running mediator.
	instances []*instance
	attached  map[trace.DriverID]*instance
	pending   map[trace.RequestID]*request
	tokens    map[trace.Token]token
	latest    trace.RequestID
	stopped   bool
	idles     int
	proposal  *trace.Propose
	proposed  int

	work    work
	failure *Failure
	culprit *instance
	// entries are the indexes of the failure's events.
	entries []int
	// lack is why this machine could not start an instance, which is no fault of the driver's.
	lack string
}

type instance struct {
	commands uint64
	// given holds every request that it was told of. It is true for one whose token once expired on its way.
	given map[trace.RequestID]bool
	guest *guest
}

type request struct {
	submit      *trace.Submit
	submittedAt time.Duration
	owner       *instance
	// done is as the driver last observed it.
	done     trace.Blocks
	commands int
	// looks counts the observations since its last command that were not blocked, and lost no race.
	looks int
	// busy counts its proposals that were refused as that, which is all that spends their budget and is no other fault.
	busy int
	// idles counts how often all was still since its dispatch.
	idles                                  int
	submitEntry, observeEntry, latestEntry int
}

type token struct {
	owner   *instance
	request trace.RequestID
	used    bool
	// idles is the judge's count when it was issued.
	idles int
}

func judgeTrace(t *trace.Trace, guests []*guest) *judge {
	j := &judge{
		trace: t, attached: map[trace.DriverID]*instance{}, pending: map[trace.RequestID]*request{}, tokens: map[trace.Token]token{},
	}
	for ; j.index < len(t.Entries) && j.failure == nil && j.lack == ""; j.index++ {
		switch entry := &t.Entries[j.index]; e := entry.Event.(type) {
		case *trace.Attach:
			j.onAttach(e, guests)
		case *trace.Submit:
			if !e.Audit {
				j.latest = e.Request
				j.pending[e.Request] = &request{submit: e, submittedAt: entry.At, submitEntry: j.index}
			}
		case *trace.Dispatch:
			j.onDispatch(e)
		case *trace.Observe:
			j.onObserve(e)
		case *trace.Propose:
			j.proposal, j.proposed = e, j.index
		case *trace.Verdict:
			j.onVerdict(e)
		case *trace.Result:
			j.onResult(e, entry.At)
		case *trace.Refusal:
			delete(j.pending, e.Request)
		case *trace.Idle:
			j.onIdle()
		case *trace.End, *trace.Livelock, *trace.Panic:
			return j
		case *trace.Detach:
			j.onDetach(e)
		case *trace.Stop:
			j.stopped = true
		case *trace.Crash, *trace.PowerCut:
			j.stopped = false
			clear(j.pending)
			clear(j.attached)
		}
	}
	if j.failure == nil && j.lack == "" {
		j.onCutShort()
	}
	return j
}

func (j *judge) onAttach(e *trace.Attach, guests []*guest) {
	if e.Name != driverName {
		return
	}
	attached := &instance{given: map[trace.RequestID]bool{}, guest: new(guest)}
	if len(j.instances) < len(guests) { // a recording is played back without any
		attached.guest = guests[len(j.instances)]
	}
	j.instances, j.attached[e.Driver] = append(j.instances, attached), attached
}

func (j *judge) onDispatch(e *trace.Dispatch) {
	r := j.pending[e.Request]
	if r == nil {
		return
	}
	if r.owner, r.idles, r.looks = j.attached[e.Driver], 0, 0; r.owner != nil {
		r.owner.given[e.Request] = false
	}
}

func (j *judge) onObserve(e *trace.Observe) {
	sender, r := j.attached[e.Driver], j.pending[e.Request]
	if sender == nil {
		return
	}
	_, given := sender.given[e.Request]
	switch {
	case e.Reason == trace.Accepted && r != nil:
		j.tokens[e.Token] = token{owner: sender, request: e.Request, idles: j.idles}
		r.done, r.observeEntry = e.Done, j.index
		if !e.InFlight && !e.Busy && e.FreeSlots != 0 {
			r.looks++
		}
	case e.Reason == trace.OverBudget:
		j.overBudget(sender, e.Request)
	case e.Reason == trace.NotPermitted && !given:
		j.fail(sender, nil, Failure{
			Check: WrongProposal, Reason: e.Reason.String(), Field: "request", Proposed: decimal(uint64(e.Request)),
			Message: fmt.Sprintf("the driver observed request %d, which it was never given", e.Request),
		})
	}
}

func (j *judge) onVerdict(v *trace.Verdict) {
	p := j.proposal
	sender := j.attached[p.Driver]
	if sender == nil {
		return
	}
	held, about := j.tokens[p.Token], p.Label
	if held.owner == sender {
		about, j.tokens[p.Token] = held.request, token{owner: sender, request: held.request, used: true}
	}
	r := j.pending[about]
	j.work.proposals++
	switch v.Reason {
	case trace.Accepted:
		j.onCommit(sender, r)
	case trace.Stale, trace.Busy, trace.Superseded:
		j.work.lostRaces++
	case trace.Expired:
		j.work.lostRaces++
		// If all stood still meanwhile, no message was on its way: the driver sat on the token.
		if held.owner == sender && !held.used && held.idles == j.idles {
			sender.given[about] = true
		}
	case trace.Forged, trace.Replayed:
		// The mediator forgets old tokens, so one that was only slow can read as forged.
		if held.owner != sender || held.used {
			j.fail(sender, r, wrongToken(v, held.owner == sender), j.proposed)
		}
	case trace.Mismatch, trace.NotPermitted, trace.Malformed:
		j.fail(sender, r, wrongCommand(p, v), j.proposed)
	case trace.OverBudget:
		j.overBudget(sender, about)
	}
	if r != nil {
		if r.latestEntry = j.proposed; v.Reason == trace.Stale {
			r.looks--
		} else if v.Reason == trace.Busy {
			r.busy++
		}
	}
}

func (j *judge) onCommit(sender *instance, r *request) {
	sender.commands++
	j.work.commands++
	reached := &j.work.reached
	reached.LongestLife = max(reached.LongestLife, sender.commands)
	if r == nil {
		return
	}
	r.commands, r.looks = r.commands+1, 0
	if r.done < r.submit.Blocks && uint64(r.submit.LBA)+uint64(r.done) >= 1<<32 {
		reached.HighLBAs++
	}
	if len(j.proposal.Side) > nvme.PageBytes {
		reached.ChainedLists++
	}
}

func (j *judge) onResult(e *trace.Result, at time.Duration) {
	if r := j.pending[e.Request]; r != nil && e.Outcome == trace.OK {
		j.work.latencies = append(j.work.latencies, at-r.submittedAt)
	}
	delete(j.pending, e.Request)
}

// onIdle takes a moment with no message on its way and no command in the device. Whatever
// is pending then waits for its driver alone, so no fault, delay or rival excuses it.
func (j *judge) onIdle() {
	j.idles++
	for _, r := range j.pending {
		r.idles++
	}
	if r := j.oldest(func(r *request) bool { return r.idles >= idlesOfStall }); r != nil && !j.stopped {
		j.fail(r.owner, r, stall(r), r.latestEntry)
	}
}

// onCutShort takes a trace that has no end, and finds out whether needless pieces used up
// the run's steps. A request that is too long for any driver leaves the run inconclusive.
func (j *judge) onCutShort() {
	j.index = len(j.trace.Entries) - 1
	crawls := func(r *request) bool {
		return r.commands > maxPieces && trace.Blocks(r.commands) > 2*r.submit.Blocks/j.longestPiece(r.submit.Op)
	}
	if r := j.oldest(crawls); r != nil {
		j.fail(r.owner, r, crawl(r), r.latestEntry)
	}
}

func (j *judge) longestPiece(op trace.Op) trace.Blocks {
	switch op {
	case trace.WriteZeroes:
		return j.trace.Setup.MaxZeroes
	case trace.Discard:
		return j.trace.Setup.MaxDiscard
	}
	return j.trace.Setup.MaxTransfer
}

// oldest returns the first of the driver's pending requests that suits, or nil.
func (j *judge) oldest(suits func(*request) bool) (oldest *request) {
	for _, r := range j.pending {
		if r.owner != nil && suits(r) && (oldest == nil || r.submitEntry < oldest.submitEntry) {
			oldest = r
		}
	}
	return oldest
}

// overBudget forgives a driver whose messages were held up until their tokens expired.
func (j *judge) overBudget(sender *instance, id trace.RequestID) {
	if r := j.pending[id]; !sender.given[id] {
		j.fail(sender, r, spentBudget(&j.trace.Setup, r))
	}
}

func (j *judge) onDetach(e *trace.Detach) {
	switch gone, cause := j.attached[e.Driver], strings.TrimPrefix(e.Panic, "panic: "); {
	case gone == nil || cause == "":
	case strings.HasPrefix(cause, confine.ErrUnavailable.Error()):
		j.lack = cause
	default:
		j.fail(gone, j.pending[gone.guest.lastRequest], breakdown(e.Panic, gone.guest))
	}
}

func (j *judge) fail(culprit *instance, r *request, f Failure, entries ...int) {
	f.Blame, f.Geometry = "driver", geometryOf(&j.trace.Setup)
	if r != nil {
		s := r.submit
		f.Request = &Request{uint64(s.Request), s.Op.String(), uint64(s.LBA), uint64(s.Blocks), s.Durable, s.OffsetBytes, uint64(r.done)}
		entries = append(entries, r.submitEntry, r.observeEntry)
	}
	j.failure, j.culprit, j.entries = &f, culprit, ascending(append(entries, j.index)...)
}
