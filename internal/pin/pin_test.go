// Package pin holds what runs do, so that a change which is meant to leave them alone can
// show that it did. A digest would not notice a check that was switched off, so verdicts,
// coverage and the findings under weak specifications and lies are pinned too.
//
// Each test has two files in testdata: NAME.facts, and NAME.prose for the text that people
// read. Rewording a message changes only the second. To rewrite both:
//
//	go test ./internal/pin -update
package pin

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/corpus/drivers/faulty"
	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/explore"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/report"
	"github.com/doorbell/doorbell/sim/scenario"
)

var update = flag.Bool("update", false, "rewrite the pins in testdata")

// pin collects what one test saw, and compares it with testdata when the test ends.
type pin struct {
	t            *testing.T
	facts, prose strings.Builder
}

func newPin(t *testing.T, name string) *pin {
	t.Parallel()
	p := &pin{t: t}
	t.Cleanup(func() {
		for path, got := range map[string]string{name + ".facts": p.facts.String(), name + ".prose": p.prose.String()} {
			if path = filepath.Join("testdata", path); *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o666))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, string(want), got, "%s: if the change is meant, run with -update", path)
		}
	})
	return p
}

func (p *pin) run(name string) func(*sim.Result, error) {
	return func(r *sim.Result, err error) {
		require.NoError(p.t, err)
		coverage, err := json.Marshal(r.Coverage)
		require.NoError(p.t, err)
		fmt.Fprintf(&p.facts, "%s %s digest=%016x coverage=%.4x", name, r.Verdict, r.Digest, sha256.Sum256(coverage))
		for _, v := range r.Violations {
			fmt.Fprintf(&p.facts, " %s/%s/r%d%v", v.Check, v.Blame, v.Request, v.Entries)
			fmt.Fprintf(&p.prose, "%s: %s\n", name, v.Message)
		}
		for _, reason := range r.Inconclusive {
			fmt.Fprintf(&p.prose, "%s: %s\n", name, reason)
		}
		p.facts.WriteByte('\n')
	}
}

var (
	proseValue = regexp.MustCompile(`(?s)"(message|note|expected|proposed)": "(\\.|[^"\\])+"|"(events|inconclusive)": \[\n.*?\n *\]`)
	wallClock  = regexp.MustCompile(`(?m)^ *"(doorbell|elapsed\w*|\w+_per_second)":.*\n`)
)

func (p *pin) json(text *bytes.Buffer) {
	p.facts.WriteString(proseValue.ReplaceAllStringFunc(wallClock.ReplaceAllString(text.String(), ""), func(value string) string {
		fmt.Fprintln(&p.prose, value)
		key, _, _ := strings.Cut(value, ":")
		return key + ": prose"
	}))
}

func corpusScenarios(t *testing.T) []*scenario.Scenario {
	scripts, err := scenario.ReadFS(corpus.FS(), "scenarios")
	require.NoError(t, err)
	return scripts
}

func TestSeeds(t *testing.T) {
	p := newPin(t, "seeds")
	var simulator sim.Simulator
	for seed := range uint64(300) {
		p.run(fmt.Sprint(seed))(simulator.RunSeed(seed, sim.Options{}))
	}
	for seed := range uint64(8) {
		p.run(fmt.Sprint("long ", seed))(simulator.RunSeed(seed, sim.Options{Shape: sim.Shape{Requests: 4000}}))
	}
}

func TestFailingSeeds(t *testing.T) {
	p := newPin(t, "failing-seeds")
	var simulator sim.Simulator
	for seed := range uint64(30) {
		for _, lie := range sim.Lies() {
			p.run(fmt.Sprint(lie, " ", seed))(simulator.RunSeed(seed, sim.Options{Lie: lie}))
		}
		for _, name := range []string{"iommu-only", "device-safety", "no-durability"} {
			p.run(fmt.Sprint(name, " ", seed))(simulator.RunSeed(seed, sim.Options{Spec: corpustest.Spec(t, name)}))
		}
	}
}

func TestCorpus(t *testing.T) {
	p := newPin(t, "corpus")
	var simulator sim.Simulator
	for _, script := range corpusScenarios(t) {
		p.run(script.File)(simulator.Run(script, sim.Options{}))
	}
}

func TestTapes(t *testing.T) {
	p := newPin(t, "tapes")
	paths, err := filepath.Glob("../../sim/testdata/fuzz/FuzzSimulation/*")
	require.NoError(t, err)
	var simulator sim.Simulator
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		tape, err := sim.ParseFuzzFile(path, data)
		require.NoError(t, err)
		p.run(filepath.Base(path))(simulator.RunTape(tape, sim.Options{}))
	}
}

func TestCorpusUnderAWeakSpecification(t *testing.T) {
	p := newPin(t, "iommu-only")
	config := campaign.ReplayConfig{Sim: sim.Options{Spec: corpustest.Spec(t, "iommu-only")}}
	summary, err := campaign.Replay(t.Context(), corpusScenarios(t), config)
	require.NoError(t, err)
	var text bytes.Buffer
	require.NoError(t, report.JSON(&text, summary))
	p.json(&text)
}

func TestExplore(t *testing.T) {
	p := newPin(t, "explore")
	for _, bounds := range []explore.Bounds{
		{Requests: 1, Slots: 2, Drivers: 1, Moves: 1, Crashes: 1, Expiries: 1},
		{Requests: 2, Slots: 2, Drivers: 2},
		{Requests: 2, Slots: 2, Drivers: 1, Batches: true},
	} {
		r, err := explore.Run(t.Context(), explore.Config{Bounds: bounds, Jobs: 1})
		require.NoError(t, err)
		fmt.Fprintf(&p.facts, "%+v %s states=%d transitions=%d interruptions=%d digest=%016x\n",
			bounds, r.Verdict, r.States, r.Transitions, r.Interruptions, r.Digest)
	}
}

func TestGate(t *testing.T) {
	p := newPin(t, "gate")
	for _, d := range faulty.All() {
		result, err := gate.Run(t.Context(), d.New, gate.Config{Seeds: 1, Jobs: 1})
		require.NoError(t, err)
		text := bytes.NewBufferString(d.Name + " ")
		require.NoError(t, gate.JSON(text, result))
		p.json(text)
		for _, failure := range result.Failures {
			p.facts.WriteString(failure.Scenario.String())
		}
	}
}
