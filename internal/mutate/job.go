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
	root  string
	all   []*mutant
	bench *bench
}

func (s *job) run(chosen []*mutant) (problems []string, err error) {
	folder, err := os.MkdirTemp("", "doorbell-mutate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	whole, err := s.order()
	if err != nil {
		return nil, err
	}
	s.bench = newBench(s.root, folder, whole)
	if s.only != "" {
		return s.runAlone(chosen[0])
	}
	if err := writeToggled(s.bench.path("overlay"), s.all); err != nil {
		return nil, err
	}
	digest, err := s.bench.build()
	if err == nil {
		err = s.bench.survey(len(s.all))
	}
	if err != nil {
		return nil, err
	}
	if s.corpus {
		problems = verifyCorpus(s.bench, s.all)
		fmt.Printf("%d of %d scenarios fail under what they name\n", len(whole.Scenarios)-len(problems), len(whole.Scenarios))
		return problems, nil
	}
	results, err := s.tryAll(chosen, fmt.Sprintf("%s seeds=%d", digest, s.seeds))
	if err != nil {
		return nil, err
	}
	return s.conclude(results)
}

func (s *job) order() (order trial.Order, err error) {
	for seed := uint64(1); seed <= s.seeds && !s.corpus; seed++ {
		order.Seeds = append(order.Seeds, seed)
	}
	order.Shrink = s.shrink && s.only != ""
	order.Scenarios, err = trial.Scenarios()
	return order, err
}

func (s *job) runAlone(m *mutant) (problems []string, err error) {
	s.bench.alone = true
	if err := m.writeAlone(s.bench.path("overlay")); err != nil {
		return nil, err
	}
	if _, err := s.bench.build(); err != nil {
		return nil, err
	}
	finding, err := s.bench.try(m, s.bench.whole)
	if err != nil {
		return nil, err
	}
	if finding.Strength == trial.Survived {
		return []string{m.name + " survives"}, nil
	}
	fmt.Printf("caught by %s\n", finding.Note)
	if finding.Seed > 0 {
		fmt.Println("first seed that fails:", finding.Seed)
	}
	if finding.Requests != nil {
		fmt.Println("requests when shrunk:", *finding.Requests)
	}
	return nil, nil
}

func (s *job) tryAll(chosen []*mutant, judge string) (results []result, err error) {
	kept, err := openCache(cmp.Or(s.cache, filepath.Join(s.root, "doorbell-out", "mutate")))
	if err != nil {
		return nil, err
	}
	defer kept.file.Close()
	for i, m := range chosen {
		r, err := s.resultOf(m, judge, kept)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		if results = append(results, r); (i+1)%progressEvery == 0 {
			fmt.Fprintf(os.Stderr, "%d of %d\n", i+1, len(chosen))
		}
	}
	return results, nil
}

func (s *job) resultOf(m *mutant, judge string, kept *cache) (r result, err error) {
	r = kept.results[m.name]
	// The stress tests are no part of the judge's digest.
	current := r.Judge == judge && m.rule != source.Unlock
	if !current && !(s.keepCaught && r.Strength != trial.Survived) {
		if r = (result{Name: m.name, Judge: judge, Broken: m.compile() != nil}); !r.Broken {
			r.Finding, err = s.bench.try(m, s.bench.orderFor(m))
		}
		if err == nil {
			err = kept.add(r)
		}
	}
	if err != nil || !s.shrink || r.Seed == 0 || r.Shrunk {
		return r, err
	}
	shrunk, err := s.bench.try(m, trial.Order{Seeds: []uint64{r.Seed}, Spec: m.spec, Shrink: true})
	if err != nil {
		return r, err
	}
	r.Requests, r.Shrunk = shrunk.Requests, true
	return r, kept.add(r)
}

func (s *job) conclude(results []result) (problems []string, err error) {
	if s.suggest {
		suggest(os.Stdout, s.bench.whole.Scenarios, results)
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
