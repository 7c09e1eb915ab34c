package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/doorbell/doorbell/internal/folder"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// readRun reads a scenario, or a fuzz file as the scenario that its tape gives under the options.
func readRun(path string, options sim.Options) (*scenario.Scenario, error) {
	data, err := readStart(path, scenario.MaxFileBytes+1)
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

func readStart(path string, limitBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limitBytes))
}

// readRuns reads the scenarios below a folder, and then its fuzz files.
func readRuns(root string, options sim.Options) (scripts []*scenario.Scenario, err error) {
	fuzzFiles, hasScenarios, err := findFuzzFiles(root)
	if err == nil && (hasScenarios || len(fuzzFiles) == 0) {
		scripts, err = scenario.ReadFS(os.DirFS(root), root)
	}
	for i := 0; i < len(fuzzFiles) && err == nil; i++ {
		var script *scenario.Scenario
		script, err = readRun(fuzzFiles[i], options)
		scripts = append(scripts, script)
	}
	return scripts, err
}

// findFuzzFiles goes by content, since go test gives them no extension.
func findFuzzFiles(root string) (paths []string, hasScenarios bool, err error) {
	const enoughBytes = 1024
	names, err := folder.Files(os.DirFS(root), scenario.Extension)
	if err != nil {
		return nil, false, fmt.Errorf("in %s: %w", root, err)
	}
	for _, name := range names {
		path := filepath.Join(root, name)
		if strings.EqualFold(filepath.Ext(path), scenario.Extension) {
			hasScenarios = true
		} else if start, err := readStart(path, enoughBytes); err != nil {
			return nil, false, err
		} else if sim.IsFuzzFile(start) {
			paths = append(paths, path)
		}
	}
	return paths, hasScenarios, nil
}
