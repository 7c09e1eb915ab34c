package campaign

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// cause is what failures are grouped by.
type cause struct {
	check check.Name
	blame check.Blame
}

// findings keeps the lowest seed of each cause, so that it does not depend on which run ended first.
type findings map[cause]Failure

func (f findings) add(seed uint64, result *sim.Result, violation check.Violation) {
	key := cause{violation.Check, violation.Blame}
	found := f[key]
	if found.Runs == 0 || seed < found.Seed {
		found.Check, found.Blame, found.Seed, found.Message = key.check, key.blame, seed, violation.Message
		found.keepRecording(result)
	}
	found.Runs++
	f[key] = found
}

// sorted lists the failures in the order of the checks.
func (f findings) sorted() []Failure {
	names := check.Names()
	return slices.SortedFunc(maps.Values(f), func(a, b Failure) int {
		return cmp.Or(slices.Index(names, a.Check)-slices.Index(names, b.Check), cmp.Compare(a.Check, b.Check), cmp.Compare(a.Blame, b.Blame))
	})
}

// explain gives each failure a short scenario, in the order of the checks.
func (f findings) explain(ctx context.Context, config *Config) []Failure {
	failures := f.sorted()
	for i := range failures {
		if err := failures[i].reproduceSeed(config.Sim, ctx.Err() == nil); err != nil {
			failures[i].Message += fmt.Sprintf(" (no scenario: %v)", err)
		}
	}
	return failures
}

func (f *Failure) reproduceSeed(options sim.Options, shrinks bool) error {
	script, err := new(sim.Simulator).Scenario(f.Seed, options)
	if err == nil {
		err = f.reproduce(script, options, shrinks)
	}
	if err == nil {
		f.Scenario.Comment = fmt.Sprintf("Found by seed %d.\n%s", f.Seed, f.comment())
	}
	return err
}

// save names each file after its contents too, so that it never replaces a different finding.
func save(failures []Failure, dir string) error {
	for i := range failures {
		f := &failures[i]
		if dir == "" || f.Scenario == nil {
			continue
		}
		text := []byte(f.Scenario.String())
		sum := sha256.Sum256(text)
		path := filepath.Join(dir, fmt.Sprintf("%s-%d-%x.scenario", f.Check, f.Seed, sum[:3]))
		if err := atomicfile.WriteFile(path, text); err != nil {
			return fmt.Errorf("writing the scenario of seed %d: %w", f.Seed, err)
		}
		f.Path = path
	}
	return nil
}
