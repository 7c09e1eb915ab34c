package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/doorbell/doorbell/internal/mutate/source"
	"github.com/doorbell/doorbell/internal/mutate/trial"
)

const progressEvery = 100

// job is one use of the tool.
type job struct {
	options
	root   string
	all    []*mutant
	runner *runner
}

func (s *job) run(chosen []*mutant) (problems []string, err error) {
	folder, err := os.MkdirTemp("", "doorbell-mutate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	fullInput, err := s.input()
	if err != nil {
		return nil, err
	}
	s.runner = newRunner(s.root, folder, fullInput)
	if s.only != "" {
		return s.runAlone(chosen[0])
	}
	if err := writeToggled(s.runner.path("overlay"), s.all); err != nil {
		return nil, err
	}
	digest, err := s.runner.build()
	if err == nil {
		err = s.runner.findAffectedRuns(len(s.all))
	}
	if err != nil {
		return nil, err
	}
	if s.corpus {
		problems = verifyCorpus(s.runner, s.all)
		fmt.Printf("%d of %d scenarios fail under what they name\n", len(fullInput.Scenarios)-len(problems), len(fullInput.Scenarios))
		return problems, nil
	}
	results, err := s.tryAll(chosen, fmt.Sprintf("%s seeds=%d", digest, s.seeds))
	if err != nil {
		return nil, err
	}
	return s.conclude(results)
}

func (s *job) input() (input trial.Input, err error) {
	for seed := uint64(1); seed <= s.seeds && !s.corpus; seed++ {
		input.Seeds = append(input.Seeds, seed)
	}
	input.Shrink = s.shrink && s.only != ""
	input.Scenarios, err = trial.Scenarios()
	return input, err
}

func (s *job) runAlone(m *mutant) (problems []string, err error) {
	s.runner.alone = true
	if err := m.writeAlone(s.runner.path("overlay")); err != nil {
		return nil, err
	}
	if _, err := s.runner.build(); err != nil {
		return nil, err
	}
	outcome, err := s.runner.try(m, s.runner.fullInput)
	if err != nil {
		return nil, err
	}
	if outcome.Strength == trial.Survived {
		return []string{m.name + " survives"}, nil
	}
	fmt.Printf("caught by %s\n", outcome.Note)
	if outcome.Seed > 0 {
		fmt.Println("first seed that fails:", outcome.Seed)
	}
	if outcome.Requests != nil {
		fmt.Println("requests when shrunk:", *outcome.Requests)
	}
	return nil, nil
}

func (s *job) tryAll(chosen []*mutant, digest string) (results []result, err error) {
	kept, err := openCache(cmp.Or(s.cache, filepath.Join(s.root, "doorbell-out", "mutate")))
	if err != nil {
		return nil, err
	}
	defer kept.file.Close()
	for i, m := range chosen {
		r, err := s.resultOf(m, digest, kept)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		if results = append(results, r); (i+1)%progressEvery == 0 {
			fmt.Fprintf(os.Stderr, "%d of %d\n", i+1, len(chosen))
		}
	}
	return results, nil
}

func (s *job) resultOf(m *mutant, digest string, kept *cache) (r result, err error) {
	r = kept.results[m.name]
	// The stress tests are no part of the judge's digest.
	current := r.BuildDigest == digest && m.rule != source.Unlock
	if !current && !(s.keepCaught && r.Strength != trial.Survived) {
		if r = (result{Name: m.name, BuildDigest: digest, DoesNotCompile: m.compile() != nil}); !r.DoesNotCompile {
			r.Result, err = s.runner.try(m, s.runner.inputFor(m))
		}
		if err == nil {
			err = kept.add(r)
		}
	}
	if err != nil || !s.shrink || r.Seed == 0 || r.ShrinkTried {
		return r, err
	}
	shrunk, err := s.runner.try(m, trial.Input{Seeds: []uint64{r.Seed}, Spec: m.spec, Shrink: true})
	if err != nil {
		return r, err
	}
	r.Requests, r.ShrinkTried = shrunk.Requests, true
	return r, kept.add(r)
}

func (s *job) conclude(results []result) (problems []string, err error) {
	if s.suggest {
		suggest(os.Stdout, s.runner.fullInput.Scenarios, results)
		return nil, nil
	}
	text, err := os.ReadFile(filepath.Join(s.root, survivorsPath))
	if err != nil {
		return nil, err
	}
	list, err := parseSurvivors(string(text))
	if err != nil {
		return nil, err
	}
	problems = list.audit(s.all, results)
	for _, r := range results {
		if s.sample && r.Strength == trial.Survived {
			problems = append(problems, r.Name+" is in the sample, and was not caught")
		}
	}
	return problems, report(os.Stdout, results, list)
}
