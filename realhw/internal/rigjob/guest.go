package rigjob

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/doorbell/doorbell/realhw/vm"
)

// jobArgument marks a command line as one of the rig's. The name of the job's file follows it.
const jobArgument = "realhw-job"

// Phase is the kind of a job.
type Phase string

const (
	// Suites runs devicetest, the scenarios and the seeds.
	Suites Phase = "suites"
	// Write and Verify come before and after a power cut.
	Write  Phase = "write"
	Verify Phase = "verify"
)

// Job is what the host asks of one process in the guest.
type Job struct {
	Phase Phase
	// Cycle counts power cuts from 1. The record of a Verify job is in the file [powercut.RecordName](Cycle).
	Cycle int
	// CacheDropped is [vm.Result.CacheDropped] of the cut that is to be verified.
	CacheDropped bool
	Settings     any
	// Inputs are empty in the phases of a power cut, but for the file of a record.
	Inputs PackedInputs
}

// Serve returns at once unless this process was started for a job. If it was, Serve
// decodes [Plan.Settings] into settings, which is a pointer, calls run, and exits.
func Serve(settings any, run func(*Job) error) {
	if !vm.InGuest() || len(os.Args) != 3 || os.Args[1] != jobArgument {
		return
	}
	job := Job{Settings: settings}
	data, err := os.ReadFile(os.Args[2])
	if err == nil {
		err = json.Unmarshal(data, &job)
	}
	if err == nil {
		err = run(&job)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// checkpointFile sorts after every other name, so that it arrives after the files that it tells of.
const checkpointFile = "~report"

// Checkpoint sends the host the files of [vm.OutputFolder], and a report that stands if no later one comes.
func Checkpoint(report []byte) error {
	if err := os.WriteFile(filepath.Join(vm.OutputFolder, checkpointFile), report, 0o666); err != nil {
		return err
	}
	return vm.SendFiles()
}

// StdoutRecord is [commitlog.Storage] for a new log that leaves the guest as it is written.
type StdoutRecord struct{ writtenBytes int64 }

func (s *StdoutRecord) ReadAt([]byte, int64) (int, error) { return 0, io.EOF }
func (s *StdoutRecord) Sync() error                       { return nil }
func (s *StdoutRecord) Truncate(sizeBytes int64) error    { return s.checkAtEnd(sizeBytes) }

func (s *StdoutRecord) WriteAt(data []byte, offset int64) (int, error) {
	if err := s.checkAtEnd(offset); err != nil {
		return 0, err
	}
	s.writtenBytes += int64(len(data))
	return os.Stdout.Write(data)
}

func (s *StdoutRecord) checkAtEnd(offset int64) error {
	if offset != s.writtenBytes {
		return errors.New("a streamed log can only be appended to")
	}
	return nil
}
