package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// expect compares a scenario's expectation with what has happened, put in the same words.
func (w *world) expect(r *request, step *scenario.Step) error {
	want := strings.TrimSpace(step.Name + " " + step.Detail + " " + step.Field)
	if step.Want != "" {
		want += " want=" + step.Want + " got=" + step.Got
	}
	facts := w.mediatorFacts()
	if step.Request != 0 {
		facts = r.facts(step.Want != "")
	}
	if slices.ContainsFunc(facts, func(fact string) bool { return fact == want || strings.HasPrefix(fact, want+" ") }) {
		return nil
	}
	return fmt.Errorf("that is not so; what is so: %s", strings.Join(facts, "; "))
}

func (w *world) mediatorFacts() []string {
	switch {
	case w.mediator == nil:
		return []string{"crashed"}
	case w.stopped:
		return []string{scenario.ExpectStopped}
	}
	return []string{scenario.ExpectRunning}
}

func (r *request) facts(withValues bool) []string {
	facts := []string{[...]string{
		unsubmitted: "not submitted", pending: scenario.ExpectPending, refused: scenario.ExpectRefused, lostInCrash: "lost in a crash",
	}[r.state]}
	if r.state == ended {
		if facts[0] = r.result.Outcome.String(); r.result.Outcome == trace.Short {
			facts[0] += fmt.Sprint(" ", r.result.Done)
		}
		if r.result.Withheld {
			facts = append(facts, scenario.ExpectWithheld)
		}
	}
	if r.inDoubt {
		facts = append(facts, scenario.ExpectInDoubt)
	}
	if r.owner != nil {
		facts = append(facts, fmt.Sprint(scenario.ExpectOwner, " d", r.owner.id))
	}
	for _, verdict := range r.rejections {
		fact := strings.TrimSpace(fmt.Sprint(scenario.ExpectRejected, " ", verdict.Reason, " ", verdict.Field))
		if withValues {
			fact += fmt.Sprintf(" want=%d got=%d", verdict.Want, verdict.Got)
		}
		if !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	return facts
}
