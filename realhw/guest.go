package realhw

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// jobArgument marks a command line as one of the rig's, with a job's file after it.
const jobArgument = "realhw-job"

type phase string

const (
	phaseSuites phase = "suites"
	phaseWrite  phase = "write"
	phaseVerify phase = "verify"
)

// job is what the host asks of the guest. The guest answers on standard output:
// with the record in a write phase, and otherwise with a report.
type job struct {
	Phase     phase
	Config    Config
	Scenarios []vm.File
	Spec      string
	Record    string
	// CacheDropped is of the cut that is to be verified.
	CacheDropped bool
}

// InitGuest must come first in the main, or TestMain, of a program that calls
// [RunInRig], after the trampoline if drivers are executables. It returns at once, except in the rig's guest.
func InitGuest() {
	vm.Init()
	if !vm.InGuest() || len(os.Args) != 3 || os.Args[1] != jobArgument {
		return
	}
	if err := runJob(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runJob(path string) error {
	j, err := readJob(path)
	if err != nil {
		return err
	}
	ctx, config := context.Background(), j.Config
	config.OnProgress = func(text string) { fmt.Fprintln(os.Stderr, text) }
	config.Cut = func(context.Context) error { return vm.RequestCut() }
	config.harmless = true
	var report *Report
	switch j.Phase {
	case phaseWrite:
		return cmp.Or(WriteUntilCut(ctx, config, &stream{out: os.Stdout}), errors.New("the drive stopped, and the guest lived"))
	case phaseVerify:
		config.killedByRig = j.CacheDropped
		report, err = VerifyAfterCut(ctx, config, j.Record)
	default:
		if err = config.unpack(ctx); err != nil {
			return err
		}
		// The host has rehearsed it all.
		report, err = use(ctx, config, (*bench).runAll)
	}
	if report == nil {
		return err
	}
	return WriteJSON(os.Stdout, report)
}

func readJob(path string) (j job, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &j)
	}
	if err == nil && j.Spec != "" {
		j.Config.Spec, err = spec.Compile("the specification", []byte(j.Spec))
	}
	for i := 0; err == nil && i < len(j.Scenarios); i++ {
		var script *scenario.Scenario
		script, err = scenario.Parse(j.Scenarios[i].Name, j.Scenarios[i].Data)
		j.Config.Scenarios = append(j.Config.Scenarios, script)
	}
	return j, err
}

// stream is storage for a new commit log that leaves the guest as it is written.
type stream struct {
	out          io.Writer
	writtenBytes int64
}

func (s *stream) ReadAt([]byte, int64) (int, error) { return 0, io.EOF }
func (s *stream) Sync() error                       { return nil }
func (s *stream) Truncate(sizeBytes int64) error    { return s.at(sizeBytes) }

func (s *stream) WriteAt(data []byte, offset int64) (int, error) {
	if err := s.at(offset); err != nil {
		return 0, err
	}
	s.writtenBytes += int64(len(data))
	return s.out.Write(data)
}

func (s *stream) at(offset int64) error {
	if offset != s.writtenBytes {
		return errors.New("a streamed log can only be appended to")
	}
	return nil
}
