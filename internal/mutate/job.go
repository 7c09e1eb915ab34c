package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/doorbell/doorbell/internal/mutate/source"
	"github.com/doorbell/doorbell/internal/mutate/trial"
	"github.com/doorbell/doorbell/internal/parallel"
)

const progressEvery = 100

// job is one invocation of the tool.
type job struct {
	options
	root   string
	all    []*mutant
	runner *runner
}

func (j *job) run(chosen []*mutant) (problems []string, err error) {
	folder, err := os.MkdirTemp("", "doorbell-mutate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	fullInput := trial.Input{Shrink: j.shrink && j.only != ""}
	if fullInput.Scenarios, err = corpusPaths(); err != nil {
		return nil, err
	}
	for seed := uint64(1); seed <= j.seeds && !j.corpus; seed++ {
		fullInput.Seeds = append(fullInput.Seeds, seed)
	}
	j.runner = &runner{root: j.root, folder: folder, alone: j.only != "", fullInput: fullInput}
	j.runner.buildStressOnce = sync.OnceValue(j.runner.buildStress)
	if j.runner.alone {
		return j.runAlone(chosen[0])
	}
	if err := writeToggled(j.runner.path("overlay"), j.all); err != nil {
		return nil, err
	}
	digest, err := j.runner.build()
	if err == nil {
		err = j.runner.findAffectedRuns(len(j.all))
	}
	if err != nil {
		return nil, err
	}
	if j.corpus {
		for _, path := range fullInput.Scenarios {
			if err := j.verifyClaim(path); err != nil {
				problems = append(problems, err.Error())
			}
		}
		fmt.Printf("%d of %d scenarios fail under what they name\n", len(fullInput.Scenarios)-len(problems), len(fullInput.Scenarios))
		return problems, nil
	}
	results, err := j.tryAll(chosen, fmt.Sprintf("%s seeds=%d", digest, j.seeds))
	if err != nil {
		return nil, err
	}
	return j.conclude(results)
}

func (j *job) runAlone(m *mutant) (problems []string, err error) {
	if err := m.writeAlone(j.runner.path("overlay")); err != nil {
		return nil, err
	}
	if _, err := j.runner.build(); err != nil {
		return nil, err
	}
	outcome, err := j.runner.try(m, j.runner.fullInput)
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

func (j *job) tryAll(chosen []*mutant, digest string) (results []result, err error) {
	kept, err := openCache(j.cacheFolder(j.root))
	if err != nil {
		return nil, err
	}
	defer kept.file.Close()
	jobs, err := parallel.Jobs(j.jobs)
	if err != nil {
		return nil, err
	}
	results = make([]result, len(chosen))
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	var done atomic.Int64
	parallel.Each(jobs, len(chosen), func(_, i int) {
		if ctx.Err() != nil {
			return
		}
		var err error
		if results[i], err = j.resultOf(chosen[i], digest, kept); err != nil {
			stop(fmt.Errorf("%s: %w", chosen[i].name, err))
		}
		if n := done.Add(1); n%progressEvery == 0 {
			fmt.Fprintf(os.Stderr, "%d of %d\n", n, len(chosen))
		}
	})
	return results, context.Cause(ctx)
}

func (j *job) resultOf(m *mutant, digest string, kept *cache) (r result, err error) {
	r = kept.get(m.name)
	// The stress tests are not covered by the worker's digest.
	current := r.BuildDigest == digest && m.rule != source.Unlock
	if !current && !(j.keepCaught && r.Strength != trial.Survived) {
		if r = (result{Name: m.name, BuildDigest: digest, DoesNotCompile: m.compile() != nil}); !r.DoesNotCompile {
			r.Result, err = j.runner.try(m, j.runner.inputFor(m))
		}
		if err == nil {
			err = kept.add(r)
		}
	}
	if err != nil || !j.shrink || r.Seed == 0 || r.ShrinkTried {
		return r, err
	}
	shrunk, err := j.runner.try(m, trial.Input{Seeds: []uint64{r.Seed}, Spec: m.spec, Shrink: true})
	if err != nil {
		return r, err
	}
	r.Requests, r.ShrinkTried = shrunk.Requests, true
	return r, kept.add(r)
}

func (j *job) conclude(results []result) (problems []string, err error) {
	if j.suggest {
		suggest(os.Stdout, j.runner.fullInput.Scenarios, results)
		return nil, nil
	}
	text, err := os.ReadFile(filepath.Join(j.root, survivorsFile.path))
	if err != nil {
		return nil, err
	}
	list, err := parseSurvivors(text)
	if err != nil {
		return nil, err
	}
	problems = list.audit(j.all, results)
	for _, r := range results {
		if j.sample && r.Strength == trial.Survived {
			problems = append(problems, r.Name+" is in the sample, and was not caught")
		}
	}
	return problems, report(os.Stdout, results, list)
}
