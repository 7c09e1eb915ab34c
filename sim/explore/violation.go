package explore

import (
	"errors"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/scenario"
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

// minimize gives each check that the failing path broke a short scenario.
func (s *search) minimize(dir string) (all []Violation, trouble error) {
	script := s.setting
	script.Steps = s.appendSteps(nil, s.failing)
	for _, broken := range s.violations {
		m := minimize.Minimizer{Finding: minimize.Finding{Violation: broken, Script: &script}, Options: s.options}
		err := m.Minimize()
		short := m.Scenario("exhaustive search")
		path, saveErr := minimize.Save(dir, string(m.Check)+"-explore", short)
		all, trouble = append(all, Violation{m.Check, m.Blame, m.Message, m.Events, short, path}), errors.Join(trouble, err, saveErr)
	}
	return all, trouble
}
