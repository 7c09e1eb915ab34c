package sim

import (
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/sim/workload"
	"github.com/doorbell/doorbell/spec"
)

// Options vary a run. The zero Options are the defaults.
type Options struct {
	// Spec is enforced instead of the scenario's specification or the default one.
	Spec *spec.Spec
	// Drivers adds to the honest drivers that can be named.
	Drivers map[string]driver.Factory
	// Unavailable is an error that one of Drivers panics with when the machine, and not the
	// driver, is at fault, such as confine.ErrUnavailable. The run is then inconclusive.
	Unavailable error
	// Driver, in a run from a seed or a tape, is the name of every driver but the fallback.
	Driver string
	// Lie, in a run from a seed or a tape, is the name of a lie for the device to tell.
	Lie string
	// Profile, in a run from a seed or a tape, is the device to imitate in place of a drawn one.
	Profile *scenario.Profile
	// Shape, in a run from a seed, fixes some of what the seed would draw.
	Shape Shape
	// Workload, in a run from a seed, supplies the requests: the stretch of it that
	// the seed selects, whatever the Shape's count. All else is still drawn.
	Workload *workload.Workload
	// Drive takes the model's place. Seeded runs need its Profile too, and a
	// scenario's device line and requests must suit it.
	Drive Drive
	// Lenient skips a scenario's steps that cannot happen, and its expectations,
	// where the run would otherwise be inconclusive.
	Lenient bool
	Checks  check.Options
	// MoreChecks judges each trace too. Its violations come after those of the built-in checks.
	// With it, a scenario's "violates" line may name any check.
	MoreChecks func(*trace.Trace) []check.Violation
}

// Validate reports a name in the options that stands for nothing, or parts of them that do not suit each other.
func (o *Options) Validate() error {
	if err := o.checkDriverNames(); err != nil {
		return err
	}
	if _, err := o.factory(o.Driver); o.Driver != "" && err != nil {
		return err
	}
	if o.Profile != nil {
		if err := (&scenario.Scenario{File: "profile", Device: o.Profile.Device}).Validate(); err != nil {
			return err
		}
	}
	if err := o.Shape.validate(); err != nil {
		return err
	}
	if o.Lie != "" && !slices.Contains(Lies(), o.Lie) {
		return unknownName("lie", o.Lie, Lies())
	}
	return o.checkWorkload()
}
