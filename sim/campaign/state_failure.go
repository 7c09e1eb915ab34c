package campaign

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/scenario"
)

type storedFailure struct {
	Check   check.Name  `json:"check"`
	Blame   check.Blame `json:"blame"`
	Seed    uint64      `json:"seed"`
	Runs    uint64      `json:"runs"`
	Message exactText   `json:"message"`
	Digest  hexWord     `json:"digest"`
	// Recording is kept until the failure is minimized, since the driver may not do the same again.
	Recording exactText `json:"recording,omitzero"`

	Events           []exactText `json:"events,omitzero"`
	Scenario         exactText   `json:"scenario,omitzero"`
	Nondeterministic bool        `json:"nondeterministic,omitzero"`
	Costly           bool        `json:"costly,omitzero"`
	Stderr           exactText   `json:"stderr,omitzero"`
}

func store(f *seedFinding) storedFailure {
	stored := storedFailure{
		Check: f.Check, Blame: f.Blame, Seed: f.seed, Runs: f.runs, Message: exactText(f.Message),
		Digest: hexWord(f.Digest), Nondeterministic: f.Nondeterministic, Costly: f.Costly, Stderr: exactText(f.Stderr),
	}
	for _, event := range f.Events {
		stored.Events = append(stored.Events, exactText(event))
	}
	if f.Script != nil {
		stored.Scenario = readableText(f.Script)
	} else if f.Recording != nil {
		stored.Recording = readableText(f.Recording)
	}
	return stored
}

// readableText is empty for a scenario that is too long to be read back. The failure's seed still gives it.
func readableText(script *scenario.Scenario) exactText {
	if text := script.String(); len(text) <= scenario.MaxFileBytes {
		return exactText(text)
	}
	return ""
}

// plainName holds a check's name to what is safe in the name of a file, and on a terminal.
var plainName = regexp.MustCompile(`^[^/\\\pC]+$`)

func (s *storedFailure) restore() (minimize.Finding, error) {
	if !plainName.MatchString(string(s.Check)) {
		return minimize.Finding{}, fmt.Errorf("%.40q is no name for a check", s.Check)
	}
	script, scriptErr := s.Scenario.parse()
	recording, recordingErr := s.Recording.parse()
	f := minimize.Finding{
		Violation: check.Violation{Check: s.Check, Blame: s.Blame, Message: string(s.Message)}, Stderr: string(s.Stderr),
		Script: script, Recording: recording, Digest: uint64(s.Digest), Costly: s.Costly, Nondeterministic: s.Nondeterministic,
	}
	for _, event := range s.Events {
		f.Events = append(f.Events, string(event))
	}
	return f, errors.Join(scriptErr, recordingErr)
}

// hexWord survives tools that read every JSON number as a float.
type hexWord uint64

func (w hexWord) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%016x", uint64(w)), nil }

func (w *hexWord) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*w = hexWord(n)
	return err
}

// exactText is stored as a Go literal, since JSON would replace the bytes of a driver's words that are not UTF-8.
type exactText string

func (t exactText) MarshalText() ([]byte, error) { return strconv.AppendQuote(nil, string(t)), nil }

func (t *exactText) UnmarshalText(literal []byte) error {
	text, err := strconv.Unquote(string(literal))
	*t = exactText(text)
	return err
}

// parse returns nil for no text.
func (t exactText) parse() (*scenario.Scenario, error) {
	if t == "" {
		return nil, nil
	}
	return scenario.Parse("", []byte(t))
}
