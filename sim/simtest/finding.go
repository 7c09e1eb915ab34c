package simtest

import (
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
)

// explain says why a run did not pass, with the shortest scenario that shows it.
func explain(result *sim.Result, options sim.Options, transcribe func() (*scenario.Scenario, error)) string {
	reason := "inconclusive: " + strings.Join(result.Inconclusive, "; ")
	var broken check.Name
	if len(result.Violations) > 0 {
		broken, reason = result.Violations[0].Check, describe(&result.Violations[0])
	}
	script, err := transcribe()
	if err == nil && broken != "" {
		script, err = shorten(script, options, broken)
	}
	if err != nil {
		return fmt.Sprintf("%s\nThere is no scenario: %v", reason, err)
	}
	if broken != "" {
		reason = script.Comment
	}
	return fmt.Sprintf("%s\nTo keep it, save these lines as NAME%s:\n\n%v", reason, scenario.Extension, script)
}

// shorten shrinks a scenario, and puts the violation that is left in its comment.
func shorten(script *scenario.Scenario, options sim.Options, broken check.Name) (*scenario.Scenario, error) {
	short, err := shrink.Scenario(script, options, broken)
	if err != nil {
		return nil, err
	}
	if short != nil {
		result, err := sim.Run(short, options)
		if err != nil {
			return nil, err
		}
		if violation := result.Broke(broken); violation != nil {
			short.Comment = describe(violation)
			return short, nil
		}
	}
	return nil, fmt.Errorf("%s did not break again, so a driver or the simulator is not deterministic", broken)
}

func describe(v *check.Violation) string {
	return fmt.Sprintf("%s: %s (the %s is to blame)", v.Check, v.Message, v.Blame)
}
