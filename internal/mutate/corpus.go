package main

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/mutate/trial"
)

const suggestions = 8

// verifyCorpus runs each scenario under the mutant or specification that it names.
func verifyCorpus(b *runner, all []*mutant) (problems []string) {
	for _, path := range b.fullInput.Scenarios {
		if err := verifyClaim(b, all, path); err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// claimOf returns what a scenario says that it fails under.
func claimOf(all []*mutant, path string) (*mutant, error) {
	name, err := trial.FailsUnder(path)
	if err != nil {
		return nil, err
	}
	m, err := find(all, name)
	if text, notASpec := fs.ReadFile(corpus.FS(), name); notASpec == nil {
		m, err = &mutant{name: name, spec: string(text)}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("corpus/%s: %w", path, err)
	}
	return m, nil
}

func verifyClaim(b *runner, all []*mutant, path string) error {
	m, err := claimOf(all, path)
	if err != nil {
		return err
	}
	if err := m.compile(); err != nil {
		return fmt.Errorf("corpus/%s: %s does not compile: %w", path, m.name, err)
	}
	outcome, err := b.try(m, trial.Input{Scenarios: []string{path}, Spec: m.spec})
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
