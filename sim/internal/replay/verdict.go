// Package replay says whether a stored scenario ran as it is meant to. Campaigns and simtest both ask.
package replay

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Verdict judges the run of a scenario. One that says which check it violates passes when it breaks that check,
// and is inconclusive when it breaks none. The note says why it did not pass, or which violation it showed.
func Verdict(script *scenario.Scenario, result *sim.Result) (verdict sim.Verdict, note string) {
	meant := result.Broke(check.Name(script.Violates))
	switch {
	case meant == nil && len(result.Violations) > 0:
		first := result.Violations[0]
		return sim.Violation, fmt.Sprintf("%s: %s", first.Check, first.Message)
	case len(result.Inconclusive) > 0:
		return sim.Inconclusive, withFile(script, result.Inconclusive[0])
	case meant != nil:
		return sim.Pass, fmt.Sprintf("violates %s, as it is meant to, and the %s is blamed", meant.Check, meant.Blame)
	case script.Violates != "":
		return sim.Inconclusive, script.Errorf(script.ViolatesLine, "it is meant to violate %s, and does not", script.Violates).Error()
	}
	return sim.Pass, ""
}

// withFile names the scenario in a reason that does not yet.
func withFile(script *scenario.Scenario, reason string) string {
	if strings.HasPrefix(reason, cmp.Or(script.File, "scenario")+":") {
		return reason
	}
	return script.Errorf(0, "%s", reason).Error()
}
