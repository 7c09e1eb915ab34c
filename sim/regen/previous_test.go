//go:build unix

package regen

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/scenario"
)

// after returns a loop that follows another, which it runs first if that has not been done.
func after(t *testing.T, earlier *loop, generator string, gateOf func(string) gateFunc) *loop {
	if earlier.result == nil {
		mustRun(t, earlier)
	}
	l := testLoop(t, generator, gateOf)
	require.NoError(t, l.Follow(earlier.OutDir))
	return l
}

const inDriver = `cd "$DOORBELL_DRIVER"; `

func TestTheAcceptedSourceIsCarriedForwardAndTheDiffShown(t *testing.T) {
	first := testLoop(t, inDriver+`printf 'a\nb\n' >d.c; echo old >gone.h; mkdir lib; echo same >lib/x.h; `+writeGood, passIfGood)
	l := after(t, first, inDriver+`ls -R; sed 's/b/\x1b::c/' d.c >e; mv e d.c; rm -f gone.h; echo new >'a b'; printf '\0' >d.o; [ $DOORBELL_ROUND = 1 ] || `+writeGood, passIfGood)
	result := mustRun(t, l)
	require.Equal(t, []Outcome{NoDriver, Passed}, outcomesOf(result), "the old build must not stand for the new source")
	assert.Contains(t, texttest.ReadFile(t, l.OutDir, "round-01", feedbackFile), "`driver/` holds the last accepted driver")
	assert.Contains(t, texttest.ReadFile(t, l.OutDir, "round-01", logFile), "gone.h")
	assert.NotContains(t, texttest.ReadFile(t, l.OutDir, "round-02", logFile), "gone.h")
	assert.Empty(t, result.Rounds[1].Notes)

	change := result.Accepted.Change
	assert.Equal(t, []string{"a b", "d.c", "d.o", "gone.h"}, change.Files)
	assert.Equal(t, [2]int{2, 2}, [2]int{change.Added, change.Removed})
	for _, want := range []string{"--- /dev/null\n+++ \"b/a b\"\n", "--- a/d.c\n+++ b/d.c\n@@ -1,2 +1,2 @@\n a\n-b\n+", "Files /dev/null and b/d.o differ\n", "+++ /dev/null\n@@ -1,1 +0,0 @@\n-old\n"} {
		assert.Contains(t, change.Diff, want)
	}
	assert.Equal(t, change.Diff, texttest.ReadFile(t, l.OutDir, acceptedFolder, diffFile))
	text := textOf(t, result)
	assert.Contains(t, text, "  | -b\n")
	assert.Contains(t, text, "changed    4 files, with 2 lines added and 2 removed\n")
	assert.NotContains(t, text, "\x1b")

	fresh := after(t, first, inDriver+"ls; "+writeGood, passIfGood)
	fresh.FromScratch = true
	assert.Nil(t, mustRun(t, fresh).Accepted.Change)
	assert.Equal(t, "go.mod\n", texttest.ReadFile(t, fresh.OutDir, "round-01", logFile))
}

func TestTheDriverOutlastsARunThatAcceptsNothing(t *testing.T) {
	first := testLoop(t, inDriver+"echo accepted >d.c; "+writeGood, passIfGood)
	failed := after(t, first, inDriver+"echo refused | tee d.c >driver.wasm", passIfGood)
	failed.Spec = editedSpec(t, "ranges in 1 .. 256", "ranges = 1")
	l := after(t, failed, "true", passIfGood)
	l.Spec = failed.Spec
	files, err := l.files()
	require.NoError(t, err)
	assert.Equal(t, "accepted\n", string(files["driver/d.c"]))
	assert.Contains(t, string(files["README.md"]), "tightens DISCARD ranges", "the driver has yet to follow that")
}

const twoModules = `doorbell-modules 1
module scheduler
files scheduler.go
uses encoder
concerns workload
module encoder
files encoder.go
offers func encode()
concerns fua profile
`

func modulesOf(t *testing.T, text string) *Modules {
	m, err := modulesIn("m", []byte(text))
	require.NoError(t, err)
	return m
}

func profileOf(t *testing.T, device string) *scenario.Profile {
	profile, err := scenario.ParseProfile("p", []byte("doorbell-profile 1\ndevice "+device+"\n"))
	require.NoError(t, err)
	return profile
}

func TestABlueprintSaysWhichModulesEachChangeConcerns(t *testing.T) {
	earlier := t.TempDir()
	first := Blueprint{Modules: modulesOf(t, twoModules), Plan: Plan{Goal: "Be right."}, Profile: profileOf(t, "blocks=1000000 transfer-pages=32")}
	require.NoError(t, first.Write(filepath.Join(earlier, blueprintFolder)))
	require.NoError(t, filetree.Files{"accepted/source/encoder.go": nil}.Write(earlier))

	same := first
	same.Modules = nil
	require.NoError(t, same.Follow(earlier))
	files, err := same.files()
	require.NoError(t, err)
	assert.Equal(t, twoModules, string(files[modulesFile]), "modules last")
	assert.NotContains(t, string(files["README.md"]), "## What changed\n")

	next := Blueprint{
		Modules: modulesOf(t, strings.Replace(twoModules, "encode()", "encode(fua bool)", 1)), Plan: Plan{Goal: "Be quick.", Touch: "encoder"},
		Spec: editedSpec(t, "fua in 0 .. req.durable", "fua = 0"), Profile: profileOf(t, "blocks=1000000 transfer-pages=64"), Workload: testLog(t, 2),
	}
	require.NoError(t, next.Follow(earlier))
	files, err = next.files()
	require.NoError(t, err)
	for _, want := range []string{
		"the specification:\n  tightens WRITE fua\n  tightens WRITE_ZEROES fua\n  this concerns: encoder\n",
		"the plan:\n  was: goal: Be right.\n  now: goal: Be quick.\n  now: touch encoder\n  this concerns: encoder\n",
		"the profile:\n  was: device transfer-pages=32\n  now: device transfer-pages=64\n  this concerns: encoder\n",
		"the workload:\n  there is a workload now\n  now: ", "  this concerns: scheduler (if it has to change, the plan is wrong)\n",
		"the modules:\n  in encoder, was: offers func encode()\n  this concerns: scheduler (if it has to change, the plan is wrong), encoder\n",
		"**Only these may change: encoder.**",
	} {
		assert.Contains(t, string(files["README.md"]), want)
	}
	assert.Contains(t, string(files[manifestFile]), `"input": "profile"`)
	assert.Contains(t, string(files["docs/examples.md"]), "## A durable write of one page's worth", "from a driver that sets no FUA")

	next.Plan.Touch = "decoder"
	assert.ErrorContains(t, next.validate(), `the plan touches "decoder", but the modules are scheduler, encoder`)
	next.Plan.Touch, next.FromScratch = "encoder", true
	assert.ErrorContains(t, next.validate(), "needs an accepted driver to start from")
	next.Modules = modulesOf(t, "doorbell-modules 1\n")
	assert.ErrorContains(t, next.validate(), "give --modules")

	stored := filepath.Join(earlier, blueprintFolder, modulesFile)
	require.NoError(t, os.WriteFile(stored, []byte(twoModules+"uses scheduler\n"), 0o666))
	assert.ErrorContains(t, next.Follow(earlier), "driver.modules was edited")
	require.NoError(t, os.Remove(stored))
	assert.ErrorIs(t, next.Follow(earlier), os.ErrNotExist)
}

func TestProposedModulesAreShownAndNeverApplied(t *testing.T) {
	l := testLoop(t, `cd "$DOORBELL_BLUEPRINT"; cp driver.modules driver/seen; `+writeGood+`
		case $DOORBELL_ROUND in
		1) { cat driver.modules; echo uses scheduler; } >proposed.modules ;;
		2) echo doorbell-modules 1 >driver.modules ;;
		3) printf 'doorbell-modules 1\nmodule ::a' >proposed.modules ;;
		esac`, passIfGood)
	l.Modules = modulesOf(t, twoModules)
	result := mustRun(t, l)
	assert.Equal(t, []Outcome{BrokeModules, BrokeModules, BrokeModules}, outcomesOf(result))
	assert.Equal(t, "files: the driver has modules, so it must be Go source and not driver.wasm", result.Rounds[2].Message)
	assert.Equal(t, []string{"in encoder, now: uses scheduler"}, result.Rounds[0].ModulesProposal.Changes)
	assert.Equal(t, twoModules, texttest.ReadFile(t, l.OutDir, "round-03/driver/seen"))
	assert.Contains(t, texttest.ReadFile(t, l.OutDir, "round-02", feedbackFile), "Your change to the modules is kept for a person to review")
	assert.Regexp(t, `(?s)round-02/proposed.modules, which was not applied:\n +the module scheduler is gone.*it cannot be read: proposed.modules:2:`, textOf(t, result))

	assert.Equal(t, twoModules, after(t, l, "true", passIfGood).modules().source)
}

// misdirected sends a write at one LBA to the next.
type misdirected struct {
	driver.Driver
	driver.Sender
}

const trigger = 4242

func (m *misdirected) Handle(event driver.Event, out driver.Sender) {
	m.Sender = out
	m.Driver.Handle(event, m)
}

func (m *misdirected) Propose(p *driver.Proposal) {
	if p.Command.LBA() == trigger {
		p.Command.SetLBA(trigger + 1)
	}
	m.Sender.Propose(p)
}

func triggering(t *testing.T) *scenario.Scenario {
	script, err := scenario.Parse("log/incidents/incident 1.scenario", []byte("doorbell-scenario 1\nwrite r1 4242 1\nsettle\n"))
	require.NoError(t, err)
	return script
}

// hidden is a gate whose seeds pass every driver, unless they are lucky, and then they meet the trigger.
func hidden(t *testing.T, isLucky func(gate.Config) bool) func(string) gateFunc {
	return func(text string) gateFunc {
		return func(ctx context.Context, config gate.Config) (*gate.Result, error) {
			if len(config.Scenarios) == 0 && !isLucky(config) {
				return &gate.Result{Verdict: sim.Pass}, nil
			} else if len(config.Scenarios) == 0 {
				config.Scenarios = []*scenario.Scenario{triggering(t)}
			}
			if text == "good\n" {
				return gate.Run(ctx, reference.New, config)
			}
			return gate.Run(ctx, func() driver.Driver { return &misdirected{Driver: reference.New()} }, config)
		}
	}
}

const (
	writeBuggy     = `echo buggy >"$DOORBELL_DRIVER/driver.wasm"`
	buggyThenGood  = `if [ $DOORBELL_ROUND = 1 ]; then ` + writeBuggy + `; else ` + writeGood + `; fi`
	oldBugsMessage = `^it fails kept/%s-[0-9a-f]{6}.scenario: wrong-proposal: the driver proposed 4243 for lba`
)

func TestAnIncidentStaysForEveryLaterDriver(t *testing.T) {
	unlucky := hidden(t, func(gate.Config) bool { return false })
	mend := after(t, testLoop(t, writeBuggy, unlucky), writeGood, unlucky)
	mend.AddIncidents(triggering(t), triggering(t))
	result := mustRun(t, mend)
	assert.Regexp(t, fmt.Sprintf(oldBugsMessage, "incident-1"), result.Previous.Message)
	assert.Contains(t, texttest.ReadFile(t, mend.OutDir, "round-01", feedbackFile), "write r1 4242 1")
	assert.Empty(t, result.Previous.Notes)

	// It lasts through a blueprint alone, and through a fresh start.
	between := after(t, mend, "", nil)
	require.NoError(t, between.Write(between.OutDir))
	l := testLoop(t, buggyThenGood, unlucky)
	require.NoError(t, l.Follow(between.OutDir))
	l.FromScratch = true
	result = mustRun(t, l)
	require.Equal(t, []Outcome{FailedGate, Passed}, outcomesOf(result))
	assert.Regexp(t, fmt.Sprintf(oldBugsMessage, "incident-1"), result.Rounds[0].Message)
	kept, err := os.ReadDir(l.path(keptFolder))
	require.NoError(t, err)
	assert.Len(t, kept, 1)

	again := after(t, l, writeGood, unlucky)
	again.AddIncidents(triggering(t))
	assert.Contains(t, mustRun(t, again).Previous.Notes[0], "cannot show that a fault was mended")

	require.NoError(t, os.RemoveAll(l.path(keptFolder)))
	assert.ErrorContains(t, again.Follow(l.OutDir), "has lost its folder kept")
}

func TestACounterexampleStaysForEveryLaterDriver(t *testing.T) {
	gates := 0
	luckyOnce := hidden(t, func(gate.Config) bool { gates++; return gates == 1 })
	first := testLoop(t, `if [ $DOORBELL_ROUND -lt 3 ]; then `+writeBuggy+`; else `+writeGood+`; fi`, luckyOnce)
	result := mustRun(t, first)
	require.Equal(t, []Outcome{FailedGate, FailedGate, Passed}, outcomesOf(result))
	assert.Regexp(t, fmt.Sprintf(oldBugsMessage, "gate-wrong-proposal"), result.Rounds[1].Message)
	assert.Equal(t, []Outcome{FailedGate, Passed}, outcomesOf(mustRun(t, after(t, first, buggyThenGood, luckyOnce))))

	// The first release left counterexamples only in the folders of its rounds.
	require.NoError(t, os.RemoveAll(first.path(keptFolder)))
	assert.Equal(t, []Outcome{FailedGate, Passed}, outcomesOf(mustRun(t, after(t, first, buggyThenGood, luckyOnce))))

	// A person drops one by deleting its file.
	require.NoError(t, os.Mkdir(first.path(keptFolder), 0o777))
	assert.Equal(t, []Outcome{Passed}, outcomesOf(mustRun(t, after(t, first, buggyThenGood, luckyOnce))))
}

func TestAKeptScenarioLosesTheRequestsThatTheSpecificationHasDropped(t *testing.T) {
	script, err := scenario.Parse("old", []byte("doorbell-scenario 1\ndiscard r1 0 8\nwrite r2 4242 1\nsettle\n"))
	require.NoError(t, err)
	onlyDiscards, err := scenario.Parse("older", []byte("doorbell-scenario 1\ndiscard r1 0 8\nsettle\n"))
	require.NoError(t, err)
	l := testLoop(t, buggyThenGood, hidden(t, func(gate.Config) bool { return false }))
	_, discard, _ := strings.Cut(l.spec().Source(), "operation DISCARD")
	l.Spec = editedSpec(t, "operation DISCARD"+discard, "")
	l.AddIncidents(script, onlyDiscards)
	result := mustRun(t, l)
	require.Equal(t, []Outcome{FailedGate, Passed}, outcomesOf(result))
	assert.Contains(t, result.Rounds[0].Message, "the driver proposed 4243")
	assert.Contains(t, result.Rounds[1].Notes[0], "not run, since the specification defines none of their requests: kept/older-")
}

func TestABuiltDriverIsNotOutrankedByTheOldSource(t *testing.T) {
	// The tests' stand-in for a build reads the file that it is given, and for Go source this one.
	openEither := func(l *loop) *loop {
		open := l.open
		l.open = func(ctx context.Context, path string) (*candidate, error) {
			if exists(filepath.Join(path, "d.go")) {
				path = filepath.Join(path, "d.go")
			}
			return open(ctx, path)
		}
		return l
	}
	l := openEither(after(t, openEither(testLoop(t, inDriver+"echo good >d.go", passIfGood)), buggyThenGood, passIfGood))
	result := mustRun(t, l)
	assert.Equal(t, []Outcome{FailedGate, Passed}, outcomesOf(result))
	assert.Contains(t, result.Rounds[0].Notes[0], "the generator delivered a built driver: d.go")
}

func TestTheLastFolderOfASeriesMayBeAnotherDrivers(t *testing.T) {
	gates := 0
	first := testLoop(t, buggyThenGood, hidden(t, func(gate.Config) bool { gates++; return gates == 1 }))
	incident, err := scenario.Parse("incident", []byte("doorbell-scenario 1\nflush r1\nsettle\n"))
	require.NoError(t, err)
	first.AddIncidents(incident)
	mustRun(t, first)
	for _, c := range []struct {
		b         Blueprint
		kept      int
		hasDriver bool
	}{
		{Blueprint{}, 2, false},
		{Blueprint{Profile: profileOf(t, "block-bytes=4096")}, 1, false},
		{Blueprint{Profile: profileOf(t, "block-bytes=4096"), Plan: Plan{Improve: "p99-latency"}}, 2, true},
	} {
		require.NoError(t, c.b.FollowSeries(first.OutDir))
		assert.Len(t, c.b.kept(), c.kept)
		assert.Equal(t, c.hasDriver, c.b.carried() != nil)
	}
}

func TestAnIncidentNeedsARequest(t *testing.T) {
	var b Blueprint
	b.AddIncidents(&scenario.Scenario{File: "empty.scenario"})
	assert.ErrorContains(t, b.validate(), "has no request")
}
