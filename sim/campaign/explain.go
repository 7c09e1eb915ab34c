package campaign

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
)

// Explain shrinks a run of a scenario that broke the named check. The failure's scenario
// holds what any of the options' own drivers said, so it replays without them.
func Explain(script *scenario.Scenario, result *sim.Result, options sim.Options, broken check.Name) (Failure, error) {
	violation := result.Broke(broken)
	if violation == nil {
		return Failure{}, script.Errorf(0, "the run did not break %s", broken)
	}
	f := newFailure(result, violation)
	f.keepRecording(result)
	if err := f.reproduce(script, options, true); err != nil {
		return f, err
	}
	f.Scenario.Comment = f.comment()
	return f, nil
}

func (f *Failure) keepRecording(result *sim.Result) {
	f.recording, f.digest = result.Recording(), result.Digest
}

// reproduce gives the failure a short scenario and its evidence. It asks the
// driver itself for as long as that does the same again, and otherwise its recording.
func (f *Failure) reproduce(script *scenario.Scenario, options sim.Options, shrinks bool) error {
	if f.recording != nil && isCostly(f.recording) {
		if shown, err := f.showRecording(options, shrinks); shown || err != nil {
			return err
		}
	}
	if f.recording != nil {
		again, err := sim.Run(script, options)
		f.Nondeterministic = err != nil || again.Digest != f.digest
	}
	if !f.Nondeterministic {
		if shown, err := f.show(script, options, shrinks); shown || err != nil {
			return err
		}
		f.Nondeterministic = true
	}
	if f.recording != nil {
		if shown, err := f.showRecording(options, shrinks); shown || err != nil {
			return err
		}
	}
	return fmt.Errorf("it did not fail again, so %s", notDeterministic)
}

// isCostly reports whether a confined driver used up its time or its memory, as it would again at every try.
func isCostly(recording *scenario.Scenario) bool {
	return slices.ContainsFunc(recording.Messages, func(m scenario.Message) bool {
		return strings.HasPrefix(m.Cause, "hang: ") || strings.HasPrefix(m.Cause, "memory: ")
	})
}

func (f *Failure) showRecording(options sim.Options, shrinks bool) (bool, error) {
	options.Drivers, options.Driver, options.Lenient = nil, "", false
	return f.show(f.recording, options, shrinks)
}

// show reports whether the scenario breaks the check, and if so makes it the failure's.
func (f *Failure) show(script *scenario.Scenario, options sim.Options, shrinks bool) (bool, error) {
	if shrinks {
		if short, err := shrink.Scenario(script, options, f.Check); short != nil && err == nil {
			script = short
		}
	}
	result, err := sim.Run(script, options)
	if err != nil || result.Broke(f.Check) == nil {
		return false, err
	}
	violation, shown := result.Broke(f.Check), *script
	f.Message, f.Events, f.Scenario = violation.Message, result.Trace.Lines(violation.Entries), &shown
	f.Evidence = &Evidence{*result.Trace, *violation}
	// A recording too long for a file is left out. The scenario then needs its driver.
	if recorded := result.Recording(); recorded != nil && len(options.Drivers) > 0 && len(recorded.String()) < scenario.MaxFileBytes-maxCommentBytes {
		f.Scenario = recorded
	}
	return true, nil
}

// maxCommentBytes is the room that a file keeps for the failure's message.
const maxCommentBytes = 64 << 10

func (f *Failure) comment() string {
	comment := fmt.Sprintf("%s: %s", f.Check, words.Printable(f.Message))
	if f.Nondeterministic {
		comment += "\nThe driver is not deterministic. This is what it said on one occasion."
	}
	return comment
}
