package realhw

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/workload"
)

// The files that go into the guest beside a job.
const (
	driverFile   = "driver"
	workloadFile = "workload"
)

// emulatedPatience is a process's, where each instruction is emulated. A module's fuel is the same anywhere.
const emulatedPatience = time.Minute

// pack takes the very bytes that the host has opened, so the guest builds nothing.
func (s *Suites) pack() (files []vm.File, err error) {
	if s.Artifact != nil {
		files = append(files, vm.File{Name: driverFile, Data: s.Artifact.Image})
	}
	if s.Workload != nil {
		var text bytes.Buffer
		if err := s.Workload.Write(&text); err != nil {
			return nil, fmt.Errorf("copying the workload for the guest: %w", err)
		}
		files = append(files, vm.File{Name: workloadFile, Data: text.Bytes()})
	}
	return files, nil
}

// emulatedCompileTimeout is for a module that the host has compiled within its own limit.
const emulatedCompileTimeout = 30 * time.Minute

// unpack runs in the guest, whose end closes the driver.
func (s *Suites) unpack(ctx context.Context) (err error) {
	if wasPacked(workloadFile) {
		s.Workload, err = workload.Open(workloadFile)
	}
	if err == nil && wasPacked(driverFile) {
		s.Artifact, err = artifact.Open(ctx, driverFile, artifact.Options{
			Process: process.Config{Patience: emulatedPatience}, Wasm: wasm.Config{CompileTimeout: emulatedCompileTimeout},
		})
	}
	return err
}

func wasPacked(name string) bool {
	_, err := os.Stat(name)
	return !errors.Is(err, fs.ErrNotExist)
}
