package trial

import (
	"context"
	"fmt"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/spec"
)

// Campaign asks for the runs of "doorbell run" with no flags.
type Campaign struct {
	// Seeds counts from seed 1.
	Seeds uint64
	// EnoughFailures, if above zero, ends the campaign when so many runs have failed.
	EnoughFailures uint64
}

// Tally is what came of a [Campaign].
type Tally struct {
	Runs, Failed, Inconclusive uint64
	// Check and Blame are those of the failure that a report of these runs leads with.
	Check check.Name
	Blame check.Blame
	// Misblamed counts the failed runs whose first violation blames the driver or the device.
	Misblamed uint64
	// Digest is the one that the report ends with.
	Digest string
}

func runCampaign(c Campaign, observe Observer) (result Result, err error) {
	observe(result, false)
	if err := compileEmbeddedSpec(); err != nil {
		return result, err
	}
	// Ending the context also spares the shrinking of each failure.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	config := campaign.Config{FirstSeed: 1, Seeds: c.Seeds, Jobs: 1, Sim: sim.Options{DiscardTrace: true}}
	config.OnResult = func(seed uint64, run *sim.Result) {
		result.count(seed, run)
		if result.Failed > 0 && (result.Failed == c.EnoughFailures || result.Runs == c.Seeds) {
			stop()
		}
		observe(result, ctx.Err() != nil)
	}
	summary, err := campaign.Run(ctx, config)
	switch {
	case err != nil:
		result.Detection = Detection{Crashed, err.Error()} // the real code has run without one
		return result, nil
	case len(summary.Failures) > 0:
		lead := summary.Failures[0]
		result.lead(lead.Check, lead.Blame, lead.Message)
	case len(summary.Inconclusive) > 0:
		result.Detection = Detection{Unmet, summary.Inconclusive[0]}
	}
	result.Digest = summary.Digest
	return result, nil
}

// compileEmbeddedSpec keeps a specification that does not compile from counting as a crash.
func compileEmbeddedSpec() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the specification does not compile: %v", cause)
		}
	}()
	spec.NVMe()
	return nil
}

func (r *Result) count(seed uint64, run *sim.Result) {
	r.Runs++
	switch run.Verdict {
	case sim.Inconclusive:
		r.Inconclusive++
	case sim.Violation:
		first := run.Violations[0]
		if r.Failed++; r.Failed == 1 {
			r.Seed = seed
			r.lead(first.Check, first.Blame, first.Message) // it stands if a later run hangs
		}
		if first.Blame == check.BlameDriver || first.Blame == check.BlameDevice {
			r.Misblamed++
		}
	}
}

func (r *Result) lead(name check.Name, blame check.Blame, message string) {
	r.Check, r.Blame, r.Detection = name, blame, Detection{Violated, message}
}
