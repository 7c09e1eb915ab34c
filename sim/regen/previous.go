package regen

import (
	"bytes"
	"cmp"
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
	"github.com/doorbell/doorbell/spec"
)

// intent is what a blueprint asked for, as read back from its folder.
type intent struct {
	manifest
	// files are those of intentFiles that it has.
	files   filetree.Files
	spec    *spec.Spec
	modules *Modules
}

var intentFiles = []string{manifestFile, specFile, planFile, profileFile, modulesFile, sampleFile}

// history is what one output folder passes on to the next.
type history struct {
	// last is the folder's own intent, and accepted the one that the driver was accepted under.
	last, accepted *intent
	// driver is the last one that was accepted, if any was. It has a built file only if it is not in Go.
	driver filetree.Files
	kept   []keptScenario
}

// Follow makes b the next step after an earlier blueprint. It takes that one's folder, or the folder of
// a [Run]. Then b starts from the last accepted driver, says what has changed since, and has the
// earlier one's kept scenarios. It also has its modules, unless it is given others.
func (b *Blueprint) Follow(folder string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	within := blueprintIn(root)
	last, err := readIntent(root, within)
	if err != nil {
		return err
	}
	h, carried := &history{last: last, accepted: last}, previousFolder
	if !isIn(root, carried) { // where a run has it only if it kept the driver from its generator
		carried = path.Join(within, previousFolder)
	}
	if isIn(root, acceptedFolder) && within != "." {
		h.driver, err = readAccepted(root)
	} else if isIn(root, carried) {
		if h.accepted, err = readIntent(root, carried); err != nil {
			return err
		}
		h.driver, _, err = filetree.Collect(root, path.Join(carried, driverFolder))
	}
	if err != nil {
		return fmt.Errorf("%s: reading the accepted driver: %w", folder, err)
	}
	// A run has its blueprint's scenarios, and those that it found, in a folder of its own.
	if h.kept, err = readKept(root); err != nil {
		return err
	}
	b.Previous, b.history = last.spec, h
	return nil
}

// FollowSeries is [Blueprint.Follow] for a folder that nobody chose, such as [NextFolder] finds. Call it once
// the plan and the profile are set. Unless the plan is about a change, the folder may be that of quite
// another driver. So the generator starts from scratch, and counterexamples count only if the device is the same.
func (b *Blueprint) FollowSeries(folder string) error {
	if err := b.Follow(folder); err != nil || b.Plan.Touch != "" || b.Plan.Improve != "" {
		return err
	}
	b.FromScratch = true
	if h := b.history; !bytes.Equal(h.last.files[profileFile], b.profileText()) {
		h.kept = slices.DeleteFunc(h.kept, keptScenario.isCounterexample)
	}
	return nil
}

// files returns the accepted driver with its intent, so that it outlasts a run that accepts nothing. They
// leave out the workload, which may be the very one that is now held back.
func (h *history) files() (filetree.Files, error) {
	files, index := maps.Clone(h.accepted.files), h.accepted.manifest
	delete(files, sampleFile)
	index.WorkloadSummary, index.Changes = "", nil
	addBelow(files, driverFolder, h.driver)
	var err error
	files[manifestFile], err = index.text()
	return files, err
}

// ReadPrevious returns the specification of an earlier blueprint, given its folder or that of a [Run].
func ReadPrevious(folder string) (*spec.Spec, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	last, err := readIntent(root, blueprintIn(root))
	if err != nil {
		return nil, err
	}
	return last.spec, nil
}

func blueprintIn(root *os.Root) string {
	if isIn(root, path.Join(blueprintFolder, manifestFile)) {
		return blueprintFolder
	}
	return "."
}

func isIn(root *os.Root, name string) bool {
	_, err := root.Lstat(name)
	return err == nil
}

func readIntent(root *os.Root, within string) (*intent, error) {
	const maxFileBytes = 16 << 20
	folder, in := root.Name(), &intent{files: filetree.Files{}}
	for _, name := range intentFiles {
		content, err := filetree.Read(root, path.Join(within, name), maxFileBytes)
		switch {
		case name == manifestFile && err != nil && isIn(root, resultFile):
			return nil, fmt.Errorf("%s is not a blueprint: that run stopped before it wrote one, so follow the folder before it", folder)
		case name == manifestFile:
			if err := in.parse(content, err); err != nil {
				return nil, fmt.Errorf("%s %w", folder, err)
			}
		case errors.Is(err, fs.ErrNotExist) && name != specFile && (name != modulesFile || in.ModulesSHA256 == ""):
			continue
		case err != nil:
			return nil, fmt.Errorf("%s: %w", folder, err)
		}
		in.files[name] = content
	}
	full := func(name string) string { return path.Join(folder, within, name) }
	edited := func(name, what string) error {
		return fmt.Errorf("%s was edited after the blueprint was written, so it does not say what that asked for; keep your own %s in another place", full(name), what)
	}
	var err error
	if in.spec, err = spec.Compile(full(specFile), in.files[specFile]); err != nil {
		return nil, err
	} else if hashOf([]byte(in.spec.Source())) != in.SpecSHA256 {
		return nil, edited(specFile, "specification")
	} else if in.ModulesSHA256 == "" {
		delete(in.files, modulesFile) // A generator may have left one, and only a person adopts modules.
		return in, nil
	}
	if in.modules, err = modulesIn(full(modulesFile), in.files[modulesFile]); err == nil && hashOf([]byte(in.modules.source)) != in.ModulesSHA256 {
		err = edited(modulesFile, "modules")
	}
	return in, err
}

// parse takes what reading blueprint.json gave. Its error is the end of a sentence about the folder.
func (m *manifest) parse(content []byte, err error) error {
	if err == nil {
		err = json.Unmarshal(content, m)
	}
	switch {
	case err != nil || m.Format != manifestFormat:
		return fmt.Errorf("is not a blueprint: %w", cmp.Or(err, errors.New(manifestFile+" is of another format")))
	case m.Version != manifestVersion:
		return fmt.Errorf("is a blueprint of version %d, and this Doorbell reads version %d", m.Version, manifestVersion)
	}
	return nil
}

// readAccepted undoes [loop.accept].
func readAccepted(root *os.Root) (filetree.Files, error) {
	accepted, _, err := filetree.Collect(root, acceptedFolder)
	driver := filetree.Files{}
	for name, content := range accepted {
		if name, isSource := strings.CutPrefix(name, sourceFolder+"/"); isSource {
			driver[name] = content
		}
	}
	for _, name := range []string{moduleFile, executableFile} {
		if entry, _ := driverEntry(driver); entry != "." && accepted[name] != nil {
			driver[name] = accepted[name]
		}
	}
	if _, found := driverEntry(driver); !found {
		return nil, err
	}
	return withoutScaffold(driver), err
}

// withoutScaffold leaves out go.mod, which is the blueprint's, even if the driver has a file or a folder of that name.
func withoutScaffold(driver filetree.Files) filetree.Files {
	driver = maps.Clone(driver)
	maps.DeleteFunc(driver, func(name string, _ []byte) bool { return name == "go.mod" || strings.HasPrefix(name, "go.mod/") })
	return driver
}

// sourceOf leaves out the built files too.
func sourceOf(driver filetree.Files) filetree.Files {
	driver = withoutScaffold(driver)
	delete(driver, moduleFile)
	delete(driver, executableFile)
	return driver
}

// lastAccepted returns nil if no driver has been accepted.
func (b *Blueprint) lastAccepted() filetree.Files {
	if b.history == nil {
		return nil
	}
	return b.history.driver
}

// carried returns the driver that the generator starts from, or nil.
func (b *Blueprint) carried() filetree.Files {
	if b.FromScratch {
		return nil
	}
	return b.lastAccepted()
}

func (b *Blueprint) modules() *Modules {
	if b.Modules == nil && b.history != nil {
		return b.history.last.modules
	}
	return b.Modules
}

// addBelow puts files into a folder of others.
func addBelow(all filetree.Files, folder string, files filetree.Files) {
	for name, content := range files {
		all[path.Join(folder, name)] = content
	}
}
