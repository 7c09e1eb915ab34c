package engine

import (
	"fmt"

	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/trace"
)

// A run's drivers seldom come near their Host's budget of messages. This file has a throwaway driver send all
// of it in one step. It owns no request, so nothing of that is in the trace but what goes wrong.

// maxFlood is the largest budget that is worth spending.
const maxFlood = 1 << 13

// flooder answers its Hello with so many messages, of which the pattern's bits choose the kinds.
type flooder struct {
	messages int
	pattern  uint64
	// answers counts the events that followed, and misfits those that were not the refusal that was due.
	answers, misfits int
	// sentAll is called before its Handle returns.
	sentAll func()
}

// proposes counts from the last message, since those are the ones past the budget.
func (f *flooder) proposes(i int) bool { return f.pattern>>((f.messages-1-i)%8)&1 != 0 }

func (f *flooder) Handle(event driver.Event, out driver.Sender) {
	if _, isHello := event.(*driver.Hello); !isHello {
		verdict, isVerdict := event.(*driver.Verdict)
		if !isVerdict || verdict.Reason == driver.Accepted || verdict.Request != 0 || (verdict.Token != driver.Token{}) != (f.proposes(f.answers) && f.answers > 0) {
			f.misfits++
		}
		f.answers++
		return
	}
	for i := range f.messages {
		switch {
		case !f.proposes(i):
			out.Observe(0)
		case i == 0:
			out.Propose(nil)
		default:
			out.Propose(&driver.Proposal{Token: driver.Token{1}})
		}
	}
	f.sentAll()
}

// FloodHost sends the budget of messages, or if the argument has bit 8 set, three more.
func (h *faultHost) FloodHost(a fault.Armed) error {
	e := (*Engine)(h)
	budget := e.settings.MessageBudget
	if e.mediator == nil || e.stopped {
		return errDown
	} else if budget > maxFlood {
		return fmt.Errorf("the message budget is over %d", maxFlood)
	}
	e.strike(a)
	defer e.offTheRecord()()
	f := &flooder{messages: budget + int(a.Argument>>8&1)*3, pattern: a.Argument}
	port := e.mediator.Attach()
	host := mediator.NewHost(port, f)
	before := e.refusedOnMerit()
	requireAllJudged := func(when string) {
		if judged := e.refusedOnMerit() - before; judged != uint64(budget) {
			e.hostMisbehaved("a driver sent %d messages within its budget, and the mediator had judged %d %s", budget, judged, when)
		}
	}
	f.sentAll = func() {
		if !e.log.takesBatches() {
			requireAllJudged("once they were sent, with a log that takes no batches")
		}
	}
	_, first := host.Step()
	requireAllJudged("at the end of the step")
	_, second := host.Step()
	switch failed := first != nil || second != nil; {
	case f.messages <= budget && (failed || f.answers != budget || f.misfits > 0):
		e.hostMisbehaved("a driver sent its budget of %d messages in one step, and got %d answers, %d of them wrong, and the error %v", budget, f.answers, f.misfits, second)
	case f.messages > budget && (first == nil || second == nil || f.answers > 0):
		e.hostMisbehaved("a driver sent more than its budget of %d messages in one step, yet its Host went on", budget)
	}
	if verdict := port.Propose(nil); verdict.Reason == driver.Accepted {
		e.hostMisbehaved("a nil proposal was accepted")
	}
	return nil
}

// refusedOnMerit counts the refusals that a flooder's messages get while the mediator listens to it.
func (e *Engine) refusedOnMerit() uint64 {
	rejections := e.mediator.Counters().Rejections
	return rejections[driver.Forged] + rejections[driver.NotPermitted]
}

func (e *Engine) hostMisbehaved(format string, args ...any) {
	e.recorder.Add(&trace.Misconduct{Kind: trace.Misinformed, What: fmt.Sprintf(format, args...)})
}
