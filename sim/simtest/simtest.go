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
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/internal/replay"
	"github.com/doorbell/doorbell/sim/internal/schedule/tape"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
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

// Reporting an input with new coverage costs Go as much as several runs. A random tape brings
// more of the easy coverage at once than a mutation does, so fuzzing starts from some.
const randomTapes, randomTapeRequests = 256, 18

// Fuzz makes f a fuzz target whose input is a tape: see [sim.RunTape].
// It adds the plainest tape to the starting inputs, and with -fuzz some random ones, which are the same each time.
//
// Unless -fuzzminimizetime is given, it sets that to zero. By default Go spends up to
// a minute on cutting down each input that it keeps, and a failure is shrunk anyway.
func Fuzz(f *testing.F, options sim.Options) {
	f.Helper()
	if err := skipMinimizing(); err != nil {
		f.Fatal(err)
	}
	// The empty tape stands for the same run, but the fuzzer would be slow to grow it until every decision had its byte.
	f.Add(tape.Plain(tape.MinRequests))
	if flag.Lookup("test.fuzz").Value.String() != "" {
		for seed := range uint64(randomTapes) {
			f.Add(tape.Random(seed, randomTapeRequests))
		}
	}
	useOneProcessor()
	var simulator sim.Simulator
	f.Fuzz(func(t *testing.T, data []byte) {
		growStack()
		result, err := simulator.RunTape(data, options)
		if err != nil {
			t.Fatal(err)
		}
		if result.Verdict != sim.Pass {
			t.Fatal(explain(result, options, func() (*scenario.Scenario, error) { return simulator.TapeScenario(data, options) }))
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
// folder with no scenario fails, and so does one in which the driver of [Driver] never proposes a command.
func Replay(t *testing.T, folder string, options sim.Options) {
	t.Helper()
	scripts, err := scenario.ReadFS(os.DirFS(folder), folder)
	if err != nil {
		t.Fatal(err)
	}
	options.DiscardTrace = false
	ran, isExercised := 0, options.Drivers[options.Driver] == nil
	for _, script := range scripts {
		name, err := filepath.Rel(folder, script.File)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.ToSlash(name[:len(name)-len(scenario.Extension)]), func(t *testing.T) {
			result, err := new(minimize.Runner).Run(script, options)
			if err != nil {
				t.Fatal(err)
			}
			ran, isExercised = ran+1, isExercised || hasProposed(result.Trace, options.Driver)
			if verdict, note := replay.Verdict(script, result); verdict != sim.Pass {
				t.Fatalf("%s: %s", verdict, note)
			}
		})
	}
	// With -run, the scenarios that exercise it may have been left out.
	if !isExercised && ran == len(scripts) {
		t.Fatalf("inconclusive: in no scenario of %s does the driver named %s propose a command, so yours was not exercised", folder, options.Driver)
	}
}

func hasProposed(run *trace.Trace, name string) bool {
	names := map[trace.DriverID]string{}
	for _, entry := range run.Entries {
		switch event := entry.Event.(type) {
		case *trace.Attach:
			names[event.Driver] = event.Name
		case *trace.Propose:
			if names[event.Driver] == name {
				return true
			}
		}
	}
	return false
}

// explain says why a run did not pass, with the shortest scenario that shows it.
func explain(result *sim.Result, options sim.Options, transcribe func() (*scenario.Scenario, error)) string {
	m, reason := minimize.Minimizer{Options: options}, "inconclusive: "+strings.Join(result.Inconclusive, "; ")
	isViolation := len(result.Violations) > 0
	if isViolation {
		m.Finding = new(minimize.Runner).Finding(result, result.Violations[0])
	}
	var err error
	if m.Script, err = transcribe(); err == nil && isViolation {
		err = m.Minimize()
	}
	if isViolation {
		reason = fmt.Sprintf("%s: %s (the %s is to blame)", m.Check, m.Message, m.Blame)
	}
	if err != nil {
		return fmt.Sprintf("%s\nThere is no scenario: %v", reason, err)
	}
	m.Script.Comment = words.Printable(reason)
	return fmt.Sprintf("%s\nTo keep it, save these lines as NAME%s:\n\n%v", reason, scenario.Extension, m.Script)
}
