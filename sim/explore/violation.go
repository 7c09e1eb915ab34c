package explore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
)

// Violation is a broken check.
type Violation struct {
	Check   check.Name
	Blame   check.Blame
	Message string
	// Events are the few lines of the trace that matter.
	Events []string
	// Scenario is shrunk, and replays to this message. Path is its file, if it has one.
	Scenario *scenario.Scenario
	Path     string
}

// explain gives each check that the failing path broke a short scenario.
func (s *search) explain(dir string) (all []Violation, err error) {
	for _, broken := range s.violations {
		script := s.setting
		script.Steps = s.appendSteps(nil, s.failing)
		v := Violation{Check: broken.Check, Blame: broken.Blame, Message: broken.Message, Scenario: &script}
		err = errors.Join(err, v.shorten(s.options), v.save(dir))
		all = append(all, v)
	}
	return all, err
}

func (v *Violation) shorten(options sim.Options) error {
	if short, err := shrink.Scenario(v.Scenario, options, v.Check); short != nil && err == nil {
		v.Scenario = short
	}
	result, err := sim.Run(v.Scenario, options)
	if err != nil {
		return err
	}
	again := result.Broke(v.Check)
	if again == nil {
		return fmt.Errorf("the run that broke %s did not break it again as a scenario", v.Check)
	}
	v.Message, v.Events = again.Message, result.Trace.Lines(again.Entries)
	v.Scenario.Comment = fmt.Sprintf("Found by exhaustive search.\n%s: %s", v.Check, v.Message)
	return nil
}

// save names the file after its contents too, so that it never replaces a different finding.
func (v *Violation) save(dir string) error {
	if dir == "" {
		return nil
	}
	text := []byte(v.Scenario.String())
	sum := sha256.Sum256(text)
	path := filepath.Join(dir, fmt.Sprintf("%s-explore-%x.scenario", v.Check, sum[:3]))
	if err := atomicfile.WriteFile(path, text); err != nil {
		return fmt.Errorf("writing the scenario that breaks %s: %w", v.Check, err)
	}
	v.Path = path
	return nil
}
