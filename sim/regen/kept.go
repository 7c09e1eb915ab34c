package regen

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// keptFolder holds the kept scenarios: incidents and old counterexamples, which every later driver must pass.
const keptFolder = "kept"

// keptScenario has its path in a blueprint as its File.
type keptScenario struct {
	*scenario.Scenario
	text string
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// newKept names a scenario for its contents too, since every server numbers its incidents from 1.
func newKept(name string, script *scenario.Scenario) keptScenario {
	const maxNameBytes = 100
	named, text := *script, script.String()
	suffix := fmt.Sprintf("-%.3x", sha256.Sum256([]byte(text)))
	name = strings.TrimSuffix(strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)), suffix)
	name = strings.Trim(notInName.ReplaceAllString(name[:min(len(name), maxNameBytes)], "-"), "-")
	named.File = path.Join(keptFolder, strings.TrimPrefix(name+suffix, "-")+scenario.Extension)
	return keptScenario{&named, text}
}

// counterexamplePrefix starts the name of a scenario that the gate found.
const counterexamplePrefix = "gate-"

func (k keptScenario) isCounterexample() bool {
	return strings.HasPrefix(path.Base(k.File), counterexamplePrefix)
}

// hasRequest reports whether it has one that the specification defines.
func (k keptScenario) hasRequest(s *spec.Spec) bool {
	vocabulary := generate.VocabularyOf(s, nil)
	return slices.ContainsFunc(k.Steps, func(step scenario.Step) bool {
		return step.Verb.Submits() && vocabulary[step.Verb].Covers(step.Durable)
	})
}

// withKept returns a list with the scenarios that it lacks added, and leaves the old list as it was.
func withKept(list []keptScenario, more ...keptScenario) []keptScenario {
	list = slices.Clone(list)
	for _, k := range more {
		if !slices.ContainsFunc(list, func(known keptScenario) bool { return known.text == k.text }) {
			list = append(list, k)
		}
	}
	return list
}

func keptFiles(list []keptScenario) filetree.Files {
	files := filetree.Files{}
	for _, k := range list {
		files[k.File] = []byte(k.text)
	}
	return files
}

// AddIncidents adds scenarios that this driver and every later one must pass, such as those that a live server saves.
func (b *Blueprint) AddIncidents(scripts ...*scenario.Scenario) {
	list := b.newIncidents()
	for _, script := range scripts {
		list = withKept(list, newKept(script.File, script))
	}
	b.incidents = &list
}

func (b *Blueprint) newIncidents() []keptScenario {
	if b.incidents == nil {
		return nil
	}
	return *b.incidents
}

func (b *Blueprint) kept() []keptScenario {
	if b.history == nil {
		return b.newIncidents()
	}
	return withKept(b.history.kept, b.newIncidents()...)
}

// readKept reads the scenarios of a blueprint or a run. A run of the first release has only those of its rounds.
func readKept(root *os.Root) (list []keptScenario, err error) {
	var folders []string
	if isIn(root, keptFolder) {
		folders = []string{keptFolder}
	} else if isIn(root, path.Join(blueprintFolder, keptFolder)) {
		return nil, fmt.Errorf("%s has lost its folder %s; restore it, or make it empty to drop those scenarios", root.Name(), keptFolder)
	} else {
		for number := 1; isIn(root, roundFolder(number)); number++ {
			folders = append(folders, roundFolder(number))
		}
	}
	for _, folder := range folders {
		files, leftOut, err := filetree.Collect(root, folder)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", root.Name(), err)
		} else if len(leftOut) > 0 && folder == keptFolder {
			return nil, fmt.Errorf("%s is a link or a special file, and would not be kept; copy it there", filepath.Join(root.Name(), folder, leftOut[0]))
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if !strings.EqualFold(path.Ext(name), scenario.Extension) || folder != keptFolder && path.Dir(name) != "." {
				continue
			}
			script, err := scenario.Parse(filepath.Join(root.Name(), folder, name), files[name])
			if err != nil {
				return nil, err
			}
			list = withKept(list, newKept(name, script))
		}
	}
	return list, nil
}

// keep saves the counterexamples of a gate at once, so that even a run that is killed passes them on.
func (l *loop) keep(result *gate.Result) error {
	all := slices.Concat(l.kept(), l.found)
	before := len(all)
	for _, f := range result.Failures {
		if f.Scenario != nil {
			all = withKept(all, newKept(counterexamplePrefix+string(f.Check), f.Scenario))
		}
	}
	l.found = append(l.found, all[before:]...)
	return keptFiles(all[before:]).Write(l.OutDir)
}

func (l *loop) keptConfig(list []keptScenario, outDir string) gate.Config {
	config := gate.Config{Spec: l.spec(), Jobs: l.Jobs, OutDir: outDir}
	for _, k := range list {
		config.Scenarios = append(config.Scenarios, k.Scenario)
	}
	return config
}

// gateKept runs a driver on kept scenarios. The name is that of the result's file.
func (l *loop) gateKept(ctx context.Context, r *Round, c *candidate, list []keptScenario, name string) (passed bool, err error) {
	var runnable []keptScenario
	var moot []string
	for _, k := range list {
		if k.hasRequest(l.spec()) {
			runnable = append(runnable, k)
		} else {
			moot = append(moot, k.File)
		}
	}
	r.note("not run, since the specification defines none of their requests", moot)
	if len(runnable) == 0 {
		return true, nil
	}
	l.step("%s: gating it on the kept scenarios", r.name())
	passed, err = l.gateOn(ctx, r, c, l.keptConfig(runnable, r.Folder), name, FailedGate)
	if err == nil && r.Gate.Verdict == sim.Violation {
		r.Message = "it fails " + r.Gate.Failures[0].FoundIn + ": " + r.Message
	}
	return passed, err
}

// noteHarmlessIncidents warns of new incidents that the previous driver passes, since passing those shows no mend.
func (l *loop) noteHarmlessIncidents(ctx context.Context, r *Round, c *candidate) error {
	var harmless []string
	for _, k := range l.newIncidents() {
		result, err := c.gate(ctx, l.keptConfig([]keptScenario{k}, ""))
		if err != nil {
			return err
		} else if result.Verdict == sim.Pass {
			harmless = append(harmless, k.File)
		}
	}
	r.note("it passes these incidents, so they cannot show that a fault was mended", harmless)
	return nil
}
