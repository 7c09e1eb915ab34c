package sim

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// expect compares a scenario's expectation with what has happened, put in the same words.
func (w *world) expect(r *request, step *scenario.Step) error {
	if step.Name == scenario.ExpectError || step.Name == scenario.ExpectNoError {
		return w.expectError(step.Detail)
	}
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
	return []string{scenario.ExpectRunning, fmt.Sprint(scenario.ExpectAtomic, " ", w.mediator.Geometry().AtomicBlocks)}
}

func (w *world) noteError(err error) {
	if err != nil {
		w.complaint = err
	}
}

var (
	betweenWords = regexp.MustCompile(`[^a-z0-9]+`)
	// timeWaited differs from one controller to the next.
	timeWaited = regexp.MustCompile(` after [0-9.ms]+$`)
)

// expectError looks for a cause where the last error names it: at the end of its first line. With no cause, it wants no error.
func (w *world) expectError(cause string) error {
	last := w.complaint
	if w.complaint = nil; last == nil && cause == "" {
		return nil
	} else if last == nil {
		return errors.New("there has been no error")
	}
	line, _, _ := strings.Cut(strings.ToLower(last.Error()), "\n")
	words := strings.Trim(betweenWords.ReplaceAllString(timeWaited.ReplaceAllString(line, ""), "-"), "-")
	if cause == "" || !strings.HasSuffix(words, cause) {
		return fmt.Errorf("the last error is %q", last)
	}
	return nil
}

func (r *request) facts(withValues bool) []string {
	facts := []string{[...]string{
		unsubmitted: "not submitted", pending: scenario.ExpectPending, refused: scenario.ExpectRefused, lostInCrash: "lost in a crash",
	}[r.state]}
	if r.state == ended {
		if facts[0] = r.outcome.String(); r.result.Outcome == trace.Short {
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
			fact += valuesOf(&verdict)
		}
		if !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	return facts
}

// valuesOf leaves out addresses, which differ from one device to the next.
func valuesOf(v *driver.Verdict) string {
	if v.Field == spec.FieldDMA.String() && min(v.Want, v.Got) > commitlog.MaxSideBytes {
		return " want=address got=address"
	}
	return fmt.Sprintf(" want=%d got=%d", v.Want, v.Got)
}
