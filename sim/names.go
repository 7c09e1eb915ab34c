package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/batcher"
	"github.com/doorbell/doorbell/mediator/driver/elevator"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/playback"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

const referenceDriver = "reference"

var honestDrivers = map[string]driver.Factory{
	referenceDriver: reference.New,
	"elevator":      elevator.New,
	"batcher":       batcher.New,
}

// Drivers lists the names of the built-in honest drivers.
func Drivers() []string { return slices.Sorted(maps.Keys(honestDrivers)) }

func (o *Options) factory(name string) (driver.Factory, error) {
	if factory := o.Drivers[name]; factory != nil {
		return factory, nil
	}
	if factory := honestDrivers[name]; factory != nil {
		return factory, nil
	}
	return nil, unknownName("driver", name, append(Drivers(), slices.Sorted(maps.Keys(o.Drivers))...))
}

func unknownName(kind, name string, known []string) error {
	return fmt.Errorf("there is no %s named %q; there are: %s", kind, name, strings.Join(known, ", "))
}

func namesOf[T any](values []T) []string {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = fmt.Sprint(value)
	}
	return names
}

func requireName(kind, name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	return unknownName(kind, name, known)
}

// resolveNames checks every name in a scenario before any of it runs, and settles the specification.
func resolveNames(s *scenario.Scenario, options *Options) (err error) {
	for _, d := range s.Drivers {
		if _, err := options.factory(d.Name); err != nil && !slices.Contains(s.Recorded, d.Name) {
			return s.Errorf(d.Line, "%v", err)
		}
	}
	// A caller's own checks have names that are known only once they are broken.
	if err := requireName("check", s.Violates, namesOf(check.Names())); s.Violates != "" && options.MoreChecks == nil && err != nil {
		return s.Errorf(s.ViolatesLine, "%v", err)
	}
	for i := range s.Steps {
		if step := &s.Steps[i]; step.Verb == scenario.Replace && slices.Contains(s.Recorded, step.Name) {
			continue
		}
		if err := resolveStep(&s.Steps[i], options); err != nil {
			return s.Errorf(s.Steps[i].Line, "%v", err)
		}
	}
	answers := playback.Answers()
	for i := range s.Messages {
		if m := &s.Messages[i]; m.Answer != "" && !slices.Contains(answers, m.Answer) {
			return s.Errorf(m.Line, "%v", unknownName("answer", m.Answer, answers))
		}
	}
	if options.Spec == nil {
		options.Spec, err = compileSpec(s)
	}
	return err
}

func resolveStep(step *scenario.Step, options *Options) (err error) {
	switch step.Verb {
	case scenario.Move:
		if _, ok := adversary.Lookup(step.Name); !ok {
			return unknownName("move", step.Name, namesOf(adversary.Moves()))
		}
	case scenario.Fault:
		return resolveFault(step)
	case scenario.Crash, scenario.PowerCut:
		if step.Name != "" {
			return requireName("crash point", step.Name, pointNames[pointAny:])
		}
	case scenario.Replace:
		_, err = options.factory(step.Name)
	case scenario.Expect:
		if step.Name == scenario.ExpectRejected {
			err = requireName("reason", step.Detail, namesOf(driver.Rejections()))
		}
		if err == nil && step.Field != "" {
			err = requireName("field", step.Field, fieldNames())
		}
	}
	return err
}

func fieldNames() (names []string) {
	for field := spec.FieldOp; field <= spec.FieldOverlap; field++ {
		names = append(names, field.String())
	}
	return names
}

// checkDriverNames refuses a name that a failure's scenario file could not hold.
func (o *Options) checkDriverNames() error {
	for _, name := range slices.Sorted(maps.Keys(o.Drivers)) {
		if (&scenario.Scenario{Drivers: []scenario.Driver{{ID: 1, Name: name}}}).Validate() != nil {
			return fmt.Errorf("a driver cannot be named %q: use small letters, digits and hyphens", name)
		}
	}
	return nil
}

func compileSpec(s *scenario.Scenario) (*spec.Spec, error) {
	if s.Spec == "" {
		return spec.NVMe(), nil
	}
	compiled, err := spec.Compile(s.File, []byte(s.Spec))
	if at := (*spec.Error)(nil); errors.As(err, &at) && len(s.SpecLines) > 0 {
		line := s.SpecLines[min(max(at.Line, 1), len(s.SpecLines))-1]
		return nil, s.Errorf(line, "in the specification: %s", at.Message)
	}
	return compiled, err
}
