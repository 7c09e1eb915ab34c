package regen

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/regen/internal/manual"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
	"github.com/doorbell/doorbell/spec"
	"github.com/doorbell/doorbell/spec/diff"
)

// Blueprint is what a driver is generated from. The zero Blueprint asks for a driver of any
// device, under the NVMe specification.
type Blueprint struct {
	Plan     Plan
	Spec     *spec.Spec
	Modules  *Modules
	Profile  *scenario.Profile
	Workload *workload.Workload
	// Previous is the specification of the blueprint before this one, if there was one.
	Previous *spec.Spec
	// FromScratch keeps the driver that [Blueprint.Follow] found from the generator. It is still the one to beat.
	FromScratch bool

	history *history
	// incidents is a pointer so that blueprints can still be compared.
	incidents *[]keptScenario
}

// The names in a blueprint's folder.
const (
	manifestFile   = "blueprint.json"
	specFile       = "nvme.spec"
	modulesFile    = "driver.modules"
	planFile       = "driver.plan"
	profileFile    = "device.profile"
	workloadFile   = "driver.workload"
	sampleFile     = "workload.txt"
	driverFolder   = "driver"
	previousFolder = "previous"
)

// manifest is the content of blueprint.json, which marks a folder as a blueprint.
type manifest struct {
	Format      string `json:"format"`
	Version     int    `json:"version"`
	WireVersion int    `json:"wire_version"`
	SpecSHA256  string `json:"spec_sha256"`
	// SpecChanges is nil when there was no previous blueprint.
	SpecChanges *diff.Report `json:"spec_changes"`

	ModulesSHA256  string `json:"modules_sha256,omitempty"`
	WorkloadSHA256 string `json:"workload_sha256,omitempty"`
	// WorkloadSummary leaves out what is held back.
	WorkloadSummary string          `json:"workload_summary,omitempty"`
	Changes         []manual.Change `json:"changes,omitempty"`
}

func (m *manifest) text() ([]byte, error) {
	text, err := json.MarshalIndent(m, "", "  ")
	return append(text, '\n'), err
}

const (
	manifestFormat  = "doorbell-blueprint"
	manifestVersion = 1
	// wireVersion is the newest that a blueprint describes.
	wireVersion = int(driver.Version2)
)

// Write makes the blueprint in a folder that is missing or empty. The same blueprint gives the same bytes.
func (b *Blueprint) Write(folder string) error {
	files, err := b.files()
	if err != nil {
		return err
	}
	if err := requireEmptyFolder(folder); err != nil {
		return err
	}
	return files.Write(folder)
}

func (b *Blueprint) spec() *spec.Spec { return cmp.Or(b.Spec, spec.NVMe()) }

func (b *Blueprint) validate() error {
	options := sim.Options{Spec: b.Spec, Profile: b.Profile, Workload: b.Workload}
	if err := errors.Join(options.Validate(), b.Plan.validate()); err != nil {
		return err
	}
	for _, k := range b.newIncidents() {
		if !k.hasRequest(spec.NVMe()) {
			return fmt.Errorf("the incident %s has no request, so no driver could fail it", path.Base(k.File))
		}
	}
	known := b.modules().named().Names()
	for _, name := range strings.Fields(b.Plan.Touch) {
		switch {
		case len(known) == 0:
			return errors.New("the plan names modules to touch, and there are none; give --modules")
		case !slices.Contains(known, name):
			return fmt.Errorf("the plan touches %.40q, but the modules are %s", name, strings.Join(known, ", "))
		case b.carried() == nil:
			return errors.New("the plan names modules to touch, so it needs an accepted driver to start from; give its run's folder as --previous")
		}
	}
	return nil
}

func (b *Blueprint) files() (filetree.Files, error) {
	files, _, _, err := b.assemble()
	return files, err
}

// assemble also returns the halves of the workload, which take a pass over all of it to make.
func (b *Blueprint) assemble() (files filetree.Files, shown, heldBack *workload.Workload, err error) {
	if err := b.validate(); err != nil {
		return nil, nil, nil, err
	}
	if shown, heldBack, err = b.halves(); err != nil {
		return nil, nil, nil, err
	}
	files, err = b.filesShowing(shown)
	return files, shown, heldBack, err
}

func (b *Blueprint) filesShowing(shown *workload.Workload) (filetree.Files, error) {
	files, err := artifact.Scaffold()
	if err != nil {
		return nil, err
	}
	if files["c/doorbell.h"], err = fs.ReadFile(artifact.Sources(), "corpus/drivers/c/doorbell.h"); err != nil {
		return nil, err
	}
	task := manual.Task{
		Goal: b.Plan.Goal, Bounds: b.Plan.boundLines(), Load: b.Plan.Load, Spec: b.spec(), Profile: b.Profile, Workload: shown,
		Touch: strings.Fields(b.Plan.Touch), Improve: b.Plan.Improve, MinGain: b.Plan.minGain(), Kept: len(b.kept()),
	}
	index := manifest{Format: manifestFormat, Version: manifestVersion, WireVersion: wireVersion}
	if err := b.addIntent(files, &index, &task); err != nil {
		return nil, err
	}
	if err := b.addHistory(files, &index, &task); err != nil {
		return nil, err
	}
	if files[manifestFile], err = index.text(); err != nil {
		return nil, err
	}
	pages, err := manual.Pages(task, artifact.Sources())
	maps.Copy(files, pages)
	return files, err
}

// addIntent adds the user's inputs.
func (b *Blueprint) addIntent(files filetree.Files, index *manifest, task *manual.Task) (err error) {
	files[specFile], files[planFile] = []byte(b.spec().Source()), []byte(b.Plan.String())
	index.SpecSHA256 = hashOf(files[specFile])
	if m := b.modules(); m.named() != nil {
		files[modulesFile] = []byte(m.source)
		index.ModulesSHA256, task.Modules = hashOf(files[modulesFile]), m.design.Names()
	}
	if b.Profile != nil {
		files[profileFile] = b.profileText()
		task.ProfileText = string(files[profileFile])
	}
	if task.Workload == nil {
		return nil
	}
	if files[workloadFile], files[sampleFile], err = workloadFiles(task.Workload); err != nil {
		return err
	}
	task.WorkloadSummary, err = task.Workload.Describe()
	index.WorkloadSHA256, index.WorkloadSummary = b.Workload.SHA256(), task.WorkloadSummary
	return err
}

func (b *Blueprint) profileText() []byte {
	if b.Profile == nil {
		return nil
	}
	bare := *b.Profile
	bare.Comment = "" // It may name the drive by its serial number.
	return []byte(bare.String())
}

// addHistory adds what comes from earlier blueprints, and what has changed since.
func (b *Blueprint) addHistory(files filetree.Files, index *manifest, task *manual.Task) error {
	maps.Copy(files, keptFiles(b.kept()))
	for _, k := range b.newIncidents() {
		task.Incidents = append(task.Incidents, k.File)
	}
	task.HasDriver, task.HasBaseline = b.carried() != nil, b.lastAccepted() != nil
	var base *intent
	previousSpec := b.Previous
	if task.HasDriver {
		base, previousSpec = b.history.accepted, b.history.accepted.spec
	} else if b.history != nil {
		base = b.history.last
	}
	if previousSpec == nil {
		return nil
	}
	index.SpecChanges = diff.Compare(previousSpec, b.spec())
	task.SpecChanges = index.SpecChanges.String()
	if base != nil {
		index.Changes = b.changesSince(base, index, files)
		task.Changes, task.FollowsWire1 = index.Changes, base.WireVersion == int(driver.Version1)
	}
	if !task.HasDriver {
		return nil
	}
	previous, err := b.history.files()
	addBelow(files, driverFolder, sourceOf(b.carried()))
	addBelow(files, previousFolder, previous)
	return err
}

func hashOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// requireEmptyFolder makes a folder if it is missing, and refuses one that has anything in it.
func requireEmptyFolder(folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(folder)
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and nothing is ever overwritten; name a new folder", folder)
	}
	return err
}
