package main

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/folder"
	"github.com/doorbell/doorbell/internal/mutate/trial"
	"github.com/doorbell/doorbell/sim/scenario"
)

const suggestions = 8

// corpusPaths lists the corpus's scenarios.
func corpusPaths() ([]string, error) {
	paths, err := folder.Files(corpus.FS(), scenario.Extension)
	return slices.DeleteFunc(paths, func(path string) bool { return !strings.HasSuffix(path, scenario.Extension) }), err
}

var claimLine = regexp.MustCompile(`(?m)^# fails-under: (\S+)\r?$`)

// claimOf returns the mutant or specification under which a scenario says that it fails.
func claimOf(all []*mutant, path string) (*mutant, error) {
	script, err := fs.ReadFile(corpus.FS(), path)
	if err != nil {
		return nil, err
	}
	claims := claimLine.FindAllSubmatch(script, -1)
	if len(claims) != 1 {
		return nil, fmt.Errorf("corpus/%s needs one line `# fails-under: NAME`, and has %d", path, len(claims))
	}
	name := string(claims[0][1])
	m, err := find(all, name)
	if text, notASpec := fs.ReadFile(corpus.FS(), name); notASpec == nil {
		m, err = &mutant{name: name, spec: string(text)}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("corpus/%s: %w", path, err)
	}
	return m, nil
}

// verifyClaim runs a scenario under the mutant or specification that it names.
func (j *job) verifyClaim(path string) error {
	m, err := claimOf(j.all, path)
	if err != nil {
		return err
	}
	if err := m.compile(); err != nil {
		return fmt.Errorf("corpus/%s: %s does not compile: %w", path, m.name, err)
	}
	outcome, err := j.runner.try(m, trial.Input{Scenarios: []string{path}, Spec: m.spec})
	if err == nil && outcome.Strength == trial.Survived {
		err = fmt.Errorf("corpus/%s passes under %s", path, m.name)
	}
	return err
}

// suggest lists, for each scenario, the mutants that it catches and the fewest others do.
func suggest(out io.Writer, scenarios []string, results []result) {
	results = slices.SortedStableFunc(slices.Values(results), func(a, b result) int { return cmp.Compare(len(a.Scenarios), len(b.Scenarios)) })
	for _, path := range scenarios {
		fmt.Fprintln(out, path)
		shown := 0
		for _, r := range results {
			if shown < suggestions && slices.Contains(r.Scenarios, path) {
				fmt.Fprintf(out, "\t%d %s\n", len(r.Scenarios), r.Name)
				shown++
			}
		}
	}
}
