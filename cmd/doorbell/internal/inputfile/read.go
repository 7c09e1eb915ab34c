package inputfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/folder"
	"github.com/doorbell/doorbell/internal/textfile"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// Run reads a scenario, or a fuzz file as the scenario that its tape gives under the options.
func Run(path string, options sim.Options) (*scenario.Scenario, error) {
	data, err := textfile.Start(path, scenario.MaxFileBytes+1)
	if err != nil {
		return nil, err
	}
	if !sim.IsFuzzFile(data) {
		return scenario.Parse(path, data)
	}
	tape, err := sim.ParseFuzzFile(path, data)
	if err != nil {
		return nil, err
	}
	script, err := new(sim.Simulator).TapeScenario(tape, options)
	if err != nil {
		return nil, err
	}
	script.File = path
	return script, nil
}

// Runs reads scenarios, fuzz files and folders of them, or with no path the built-in corpus. The options are as for [Run].
func Runs(paths []string, options sim.Options) (scripts []*scenario.Scenario, err error) {
	if len(paths) == 0 {
		return scenario.ReadFS(corpus.FS(), "corpus")
	}
	for _, path := range paths {
		files, found := []string{path}, []*scenario.Scenario(nil)
		if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			if found, files, err = readFolder(path); err != nil {
				return nil, err
			}
		}
		scripts = append(scripts, found...)
		for _, file := range files {
			script, err := Run(file, options)
			if err != nil {
				return nil, err
			}
			scripts = append(scripts, script)
		}
	}
	return scripts, nil
}

// readFolder reads the scenarios below a folder, and finds its fuzz files by content, since go test gives them no extension.
func readFolder(root string) (scripts []*scenario.Scenario, fuzzFiles []string, err error) {
	const enoughBytes = 1024
	names, err := folder.Files(os.DirFS(root), scenario.Extension)
	if err != nil {
		return nil, nil, fmt.Errorf("in %s: %w", root, err)
	}
	hasScenarios := false
	for _, name := range names {
		path := filepath.Join(root, name)
		if strings.EqualFold(filepath.Ext(path), scenario.Extension) {
			hasScenarios = true
		} else if start, err := textfile.Start(path, enoughBytes); err != nil {
			return nil, nil, err
		} else if sim.IsFuzzFile(start) {
			fuzzFiles = append(fuzzFiles, path)
		}
	}
	if hasScenarios || len(fuzzFiles) == 0 { // with neither, this gives the error
		scripts, err = scenario.ReadFS(os.DirFS(root), root)
	}
	return scripts, fuzzFiles, err
}

// Spec compiles a specification file. It reads no more than it takes to see that the file is too large.
func Spec(path string) (*spec.Spec, error) {
	source, err := textfile.Start(path, spec.MaxSourceBytes+1)
	if err != nil {
		return nil, err
	}
	return spec.Compile(path, source)
}
