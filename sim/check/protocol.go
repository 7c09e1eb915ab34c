package check

import (
	"fmt"
	"reflect"

	"github.com/doorbell/doorbell/sim/trace"
)

// protocolChecker runs, in one pass, the checks that need no block contents. Each
// event goes first to the checks, which see the ledger as it stood before, and then
// to the ledger. The few exceptions say so.
type protocolChecker struct {
	ledger     ledger
	refinement refinementCheck
	silence    silenceCheck
	tokens     tokensCheck
	dma        dmaCheck
	results    resultsCheck
	log        logCheck
	progress   progressCheck
	panics     panicCheck
	livelock   livelockCheck
	// finished says that the trace has an End, a Panic or a Livelock.
	finished bool
}

func (p *protocolChecker) begin(t *trace.Trace) {
	p.ledger.begin(t)
	named := func(name Name) judge { return judge{ledger: &p.ledger, name: name} }
	p.refinement = refinementCheck{named(Refinement)}
	p.silence = silenceCheck{judge: named(Silence)}
	p.tokens = tokensCheck{named(Tokens)}
	p.dma = dmaCheck{named(DMA)}
	p.results = resultsCheck{judge: named(Results), stopOwedEntry: noEntry}
	p.log.begin(named(Log))
	p.progress = progressCheck{judge: named(Progress)}
	p.panics = panicCheck{named(Panic)}
	p.livelock = livelockCheck{named(Livelock)}
	p.finished = false
}

// check returns the violations up to the first entry that no run could have
// recorded, and says what is wrong with that one.
func (p *protocolChecker) check(t *trace.Trace) (violations []Violation, malformed string) {
	p.begin(t)
	return p.follow(t)
}

// follow takes the entries from where the checks stand.
func (p *protocolChecker) follow(t *trace.Trace) (violations []Violation, malformed string) {
	for i := range t.Entries {
		p.ledger.entry = i
		if why := p.malformed(&t.Entries[i]); why != "" {
			malformed = fmt.Sprintf("entry %d %s, so the trace is no record of a run", i, why)
			break
		}
		if t.Entries[i].At > p.ledger.now {
			p.passTime(&t.Entries[i])
		}
		p.step(t.Entries[i].Event)
	}
	for _, first := range [...]*Violation{
		p.refinement.first, p.silence.first, p.tokens.first, p.dma.first, p.results.first,
		p.log.first, p.progress.first, p.panics.first, p.livelock.first,
	} {
		if first != nil {
			violations = append(violations, *first)
		}
	}
	return violations, malformed
}

func (p *protocolChecker) malformed(entry *trace.Entry) string {
	if event := reflect.ValueOf(entry.Event); event.Kind() != reflect.Pointer || event.IsNil() {
		return "has no event"
	}
	if entry.At < p.ledger.now {
		return "goes back in time"
	}
	if e, ok := entry.Event.(*trace.Submit); ok && (e.Request == 0 || p.ledger.request(e.Request) != nil) {
		return "submits a request whose id is zero or taken"
	}
	return ""
}

// passTime holds the mediator to what it owed by now, if it was free to act.
func (p *protocolChecker) passTime(entry *trace.Entry) {
	l := &p.ledger
	l.now = entry.At
	switch entry.Event.(type) {
	case *trace.Crash, *trace.PowerCut:
		return
	}
	if l.up && l.entry > l.lastReset.lastEntry {
		p.results.onTimePassing()
		p.progress.onTimePassing()
	}
}

func (p *protocolChecker) step(event trace.Event) {
	l := &p.ledger
	switch e := event.(type) {
	case *trace.Submit:
		p.progress.wasAnswered()
		l.submit(e)
	case *trace.Refusal:
		p.refusal(e)
	case *trace.Result:
		p.result(e)

	case *trace.Attach:
		l.attach(e)
	case *trace.Detach:
		p.progress.onDetach(e)
		l.detach(e)
	case *trace.Strike:
		l.driver(e.Driver).hostile = true
	case *trace.Dispatch:
		p.dispatch(e)
	case *trace.Observe:
		p.observe(e)
	case *trace.Propose:
		p.propose(e)
	case *trace.Verdict:
		p.verdict(e)

	case *trace.Map:
		p.lend(e)
	case *trace.Unmap:
		p.takeBack(e)
	case *trace.Doorbell:
		p.doorbell(e)
	case *trace.Completion:
		p.completion(e)
	case *trace.LogAppend:
		p.logAppend(e)
	default:
		p.rareStep(event)
	}
}

// rareStep takes the events that most requests go without.
func (p *protocolChecker) rareStep(event trace.Event) {
	l := &p.ledger
	switch e := event.(type) {
	case *trace.RegisterWrite:
		p.silence.onCleanUp("wrote a register")
		p.refinement.onRegisterWrite(e)
		l.registerWrite(e)
	case *trace.Reset:
		again := l.resetting()
		p.silence.onCleanUp("reset the controller")
		l.beginReset()
		p.progress.onReset(again)
	case *trace.Halted:
		p.log.onHalted()
		p.progress.onHalted()
		l.halt()
	case *trace.MemoryChanged:
		p.silence.onMemoryChanged(e)
	case *trace.DMAFault:
		p.dma.onFault(e)
	case *trace.LogStored:
		p.log.onStored(e)

	case *trace.Start:
		p.refinement.onRecovered("a mediator came up")
		p.results.onStart()
		p.log.onStart(e)
		p.progress.onStart()
		l.start(e)
	case *trace.StartFailed:
		p.progress.onStop("failed to start", e.Cause)
		p.dma.onLetGo("failed to start")
		l.endTenancy()
	case *trace.Stop:
		p.results.onMediatorGone()
		p.progress.onStop("stopped", e.Cause)
		if l.closing {
			p.dma.onLetGo("was closed")
		}
		l.stop()
	case *trace.Crash:
		p.crash(false)
	case *trace.PowerCut:
		p.crash(true)
		l.halt()
	case *trace.Fault:
		p.progress.onFault(e)
		l.fault(e)
		p.results.afterFault()
	case *trace.Idle:
		l.idle()
		p.progress.onIdle()

	case *trace.Panic:
		p.panics.onPanic(e)
		p.finished = true
	case *trace.Livelock:
		p.livelock.onLivelock(e)
		p.finished = true
	case *trace.End:
		p.results.onTimePassing()
		p.log.onEnd()
		p.progress.onEnd()
		p.finished = true
	}
}

func (p *protocolChecker) refusal(e *trace.Refusal) {
	r := p.ledger.request(e.Request)
	p.results.onRefusal(e, r)
	if r != nil {
		p.dma.onRefusal(r)
		p.progress.onRefusal(e, r)
		p.ledger.retire(r)
	}
}

func (p *protocolChecker) result(e *trace.Result) {
	r := p.ledger.request(e.Request)
	p.silence.onCleanUp("gave a client a result")
	p.dma.onResult(e, r)
	p.results.onResult(e, r)
	p.log.endsAreLogged(e.Request, "its result")
	if r != nil {
		p.progress.onResult(e, r)
		p.ledger.retire(r)
	}
}

func (p *protocolChecker) dispatch(e *trace.Dispatch) {
	if r := p.ledger.request(e.Request); r != nil {
		p.results.onDispatch(r)
		p.progress.onDispatch(r)
		p.ledger.dispatch(r, e.Driver)
	}
}

func (p *protocolChecker) observe(e *trace.Observe) {
	r := p.ledger.request(e.Request)
	p.ledger.heard(e.Driver, e.Move, r)
	p.tokens.onObserve(e, r)
	p.progress.wasAnswered()
	p.progress.onObserve(e, r)
	p.progress.observeKeepsHold(e, r)
	if e.Reason == trace.OverBudget {
		p.progress.onOverBudget(e.Driver, e.Request)
	}
	p.ledger.observe(e, r)
}

func (p *protocolChecker) propose(e *trace.Propose) {
	p.silence.onPropose()
	p.log.intentWasRung()
	p.progress.wasAnswered()
	p.ledger.propose(e)
	p.progress.onPropose()
}

func (p *protocolChecker) verdict(e *trace.Verdict) {
	p.silence.onVerdict(e)
	p.log.intentWasRung()
	if p.ledger.proposal.event != nil {
		p.tokens.onVerdict(e)
		p.progress.onVerdict(e)
		p.ledger.verdict(e)
	}
}

func (p *protocolChecker) lend(e *trace.Map) {
	r := p.ledger.request(e.Request)
	p.silence.onCleanUp("mapped memory")
	p.dma.onMap(e, r)
	if place, mapped := p.ledger.mappingAt(e.Address); mapped {
		p.dma.onRemap(place)
		p.ledger.takeBack(place)
	}
	p.ledger.lend(e, r)
}

func (p *protocolChecker) takeBack(e *trace.Unmap) {
	p.silence.onCleanUp("unmapped memory")
	if place, mapped := p.ledger.mappingAt(e.Address); mapped {
		p.dma.onUnmap(place)
		p.ledger.takeBack(place)
	}
}

func (p *protocolChecker) doorbell(e *trace.Doorbell) {
	var sent command
	sent.read(&e.Command)
	p.refinement.onDoorbell(e, &sent)
	p.tokens.onAccepted()
	p.dma.onDoorbell(e, &sent)
	p.log.onDoorbell(e, sent.id)
	p.progress.onDoorbell()
	p.progress.doorbellKeepsHold()
	p.ledger.ring(e, &sent)
}

func (p *protocolChecker) completion(e *trace.Completion) {
	var ended *rungCommand
	index := p.ledger.findCommand(e.ID)
	if index >= 0 {
		ended = &p.ledger.outstanding[index]
	}
	p.results.onCompletion(e, ended != nil)
	p.log.onCompletion(e)
	p.progress.onCompletion(e, ended)
	p.ledger.complete(e, index)
}

func (p *protocolChecker) logAppend(e *trace.LogAppend) {
	if e.Kind == trace.StartRecord {
		p.refinement.onRecovered("a start record was logged")
	}
	p.log.onAppend(e)
	if e.Failed {
		p.ledger.appendFailed(&e.Record)
	} else if e.Kind == trace.IntentRecord {
		p.silence.onCommit("logged an intent")
	}
}

func (p *protocolChecker) crash(powerCut bool) {
	p.results.onMediatorGone()
	p.log.onCrash(powerCut)
	p.ledger.crash()
}
