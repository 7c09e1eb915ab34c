package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
func readRuns(folder string, options sim.Options) (scripts []*scenario.Scenario, err error) {
	fuzzFiles, hasScenarios, err := findFuzzFiles(folder)
	if err == nil && (hasScenarios || len(fuzzFiles) == 0) {
		scripts, err = scenario.ReadFS(os.DirFS(folder), folder)
	}
	for i := 0; i < len(fuzzFiles) && err == nil; i++ {
		var script *scenario.Scenario
		script, err = readRun(fuzzFiles[i], options)
		scripts = append(scripts, script)
	}
	return scripts, err
}

// findFuzzFiles goes by content, since go test gives them no extension.
func findFuzzFiles(folder string) (paths []string, hasScenarios bool, err error) {
	const enoughBytes = 1024
	// The separator makes the walk follow a link to the folder.
	root := folder + string(filepath.Separator)
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		switch hidden := strings.HasPrefix(entry.Name(), "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
		case strings.EqualFold(filepath.Ext(path), scenario.Extension):
			hasScenarios = true
		default:
			// A pipe would block, and a link to nothing is no fuzz file.
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
				return nil
			}
			start, err := readStart(path, enoughBytes)
			if sim.IsFuzzFile(start) {
				paths = append(paths, path)
			}
			return err
		}
		return nil
	})
	return paths, hasScenarios, err
}
