// Package simtest puts a driver or a specification through the simulator from a Go test.
//
//	func TestDriver(t *testing.T) { simtest.Check(t, simtest.Driver(mine.New)) }
//	func FuzzDriver(f *testing.F) { simtest.Fuzz(f, simtest.Driver(mine.New)) }
//	func TestFound(t *testing.T)  { simtest.Replay(t, "testdata", simtest.Driver(mine.New)) }
//
// A run fails its test if it breaks a check, and also if it is inconclusive. The
// failure is printed as a shrunk scenario.
package simtest

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// Driver returns options in which a driver takes the reference driver's name and
// place, so that scenarios need not know of it and no fallback covers for it.
func Driver(factory driver.Factory) sim.Options {
	const name = "reference"
	return sim.Options{Drivers: map[string]driver.Factory{name: factory}, Driver: name}
}

// Spec returns options that enforce the specification in a file. It ends the test if that does not compile.
func Spec(t testing.TB, path string) sim.Options {
	t.Helper()
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	compiled, err := spec.Compile(path, source)
	if err != nil {
		t.Fatal(err)
	}
	return sim.Options{Spec: compiled}
}

const checkSeeds, shortCheckSeeds = 1000, 100

// Check runs seeds 0 to 999, or 0 to 99 with -short, and ends the test at the first that fails.
func Check(t testing.TB, options sim.Options) {
	t.Helper()
	seeds := uint64(checkSeeds)
	if testing.Short() {
		seeds = shortCheckSeeds
	}
	var (
		simulator sim.Simulator
		coverage  sim.Coverage
	)
	for seed := range seeds {
		result, err := simulator.RunSeed(seed, options)
		if err != nil {
			t.Fatal(err)
		}
		if result.Verdict != sim.Pass {
			t.Fatalf("seed %d: %s", seed, explain(result, options, func() (*scenario.Scenario, error) { return simulator.Scenario(seed, options) }))
		}
		coverage.Add(result.Coverage)
	}
	if unexercised := coverage.Unexercised(&options); unexercised != "" {
		t.Fatal("inconclusive: " + unexercised)
	}
}

// Fuzz makes f a fuzz target whose input is a tape: see [sim.RunTape].
//
// Unless -fuzzminimizetime is given, it sets that to zero. By default Go spends up to
// a minute on cutting down each input that it keeps, and a failure is shrunk anyway.
func Fuzz(f *testing.F, options sim.Options) {
	f.Helper()
	if err := skipMinimizing(); err != nil {
		f.Fatal(err)
	}
	f.Add([]byte{})
	var simulator sim.Simulator
	f.Fuzz(func(t *testing.T, tape []byte) {
		result, err := simulator.RunTape(tape, options)
		if err != nil {
			t.Fatal(err)
		}
		if result.Verdict != sim.Pass {
			t.Fatal(explain(result, options, func() (*scenario.Scenario, error) { return simulator.TapeScenario(tape, options) }))
		}
	})
}

func skipMinimizing() error {
	const name = "test.fuzzminimizetime"
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if given {
		return nil
	}
	return flag.Set(name, "0s")
}

// Replay runs each scenario in a folder and below it as a subtest, named by its path
// there. One that says which check it violates passes by breaking that check. A
// folder with no scenario fails, and so does one in which none has the driver of [Driver].
func Replay(t *testing.T, folder string, options sim.Options) {
	t.Helper()
	scripts, err := scenario.ReadFS(os.DirFS(folder), folder)
	if err != nil {
		t.Fatal(err)
	}
	if options.Drivers[options.Driver] != nil && !slices.ContainsFunc(scripts, func(s *scenario.Scenario) bool { return hasDriver(s, options.Driver) }) {
		t.Fatalf("inconclusive: no scenario in %s has a driver named %s, so yours would not be exercised", folder, options.Driver)
	}
	for _, script := range scripts {
		name, err := filepath.Rel(folder, script.File)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.ToSlash(name[:len(name)-len(scenario.Extension)]), func(t *testing.T) {
			summary, err := campaign.Replay(t.Context(), []*scenario.Scenario{script}, campaign.ReplayConfig{Sim: options})
			if err != nil {
				t.Fatal(err)
			}
			if outcome := summary.Cases[0]; outcome.Verdict != sim.Pass {
				t.Fatalf("%s: %s", outcome.Verdict, outcome.Note)
			}
		})
	}
}

func hasDriver(script *scenario.Scenario, name string) bool {
	return slices.ContainsFunc(script.DriversOrDefault(), func(d scenario.Driver) bool { return d.Name == name }) ||
		slices.ContainsFunc(script.Steps, func(step scenario.Step) bool { return step.Verb == scenario.Replace && step.Name == name })
}
