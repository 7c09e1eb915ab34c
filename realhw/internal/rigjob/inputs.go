package rigjob

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
	"github.com/doorbell/doorbell/spec"
)

// The two inputs that may be large are files of their own in the guest.
const driverFile, workloadFile = "driver", "workload"

const (
	// emulatedTimeout is how long a driver's process may take to answer under QEMU. A wasm driver is limited by fuel instead.
	emulatedTimeout = time.Minute
	// emulatedCompileTimeout is generous, because the host has already compiled the module within the usual limit.
	emulatedCompileTimeout = 30 * time.Minute
)

// Inputs are what the suites need that does not convert to JSON. Each may be nil.
type Inputs struct {
	Spec      *spec.Spec
	Scenarios []*scenario.Scenario
	Driver    *artifact.Driver
	Workload  *workload.Workload
}

// PackedInputs are the inputs as a job carries them.
type PackedInputs struct {
	Spec                   string
	Scenarios              []vm.File
	HasDriver, HasWorkload bool
	// files go into the guest beside the job.
	files []vm.File
}

// Pack copies the same bytes that the host has opened, so the guest builds nothing.
func (in Inputs) Pack() (p PackedInputs, err error) {
	p.HasDriver, p.HasWorkload = in.Driver != nil, in.Workload != nil
	if in.Spec != nil {
		p.Spec = in.Spec.Source()
	}
	for _, script := range in.Scenarios {
		p.Scenarios = append(p.Scenarios, vm.File{Name: script.File, Data: []byte(script.String())})
	}
	if in.Driver != nil {
		p.files = append(p.files, vm.File{Name: driverFile, Data: in.Driver.Image})
	}
	if in.Workload != nil {
		var text bytes.Buffer
		if err := in.Workload.Write(&text); err != nil {
			return p, fmt.Errorf("copying the workload for the guest: %w", err)
		}
		p.files = append(p.files, vm.File{Name: workloadFile, Data: text.Bytes()})
	}
	return p, nil
}

// Unpack opens the inputs in the guest. The driver need not be closed, because the guest ends with the job.
func (p PackedInputs) Unpack(ctx context.Context) (in Inputs, err error) {
	// Compiling a driver takes minutes here, and has a limit of its own.
	unpacked := make(chan struct{})
	defer close(unpacked)
	go reportProgressUntil(unpacked)
	if p.Spec != "" {
		in.Spec, err = spec.Compile("the specification", []byte(p.Spec))
	}
	in.Scenarios = make([]*scenario.Scenario, len(p.Scenarios))
	for i := 0; err == nil && i < len(p.Scenarios); i++ {
		in.Scenarios[i], err = scenario.Parse(p.Scenarios[i].Name, p.Scenarios[i].Data)
	}
	if err == nil && p.HasWorkload {
		in.Workload, err = workload.Open(workloadFile)
	}
	if err == nil && p.HasDriver {
		in.Driver, err = artifact.Open(ctx, driverFile, artifact.Options{
			Process: process.Config{Patience: emulatedTimeout}, Wasm: wasm.Config{CompileTimeout: emulatedCompileTimeout},
		})
	}
	return in, err
}

func reportProgressUntil(done <-chan struct{}) {
	for ticks := time.Tick(250 * time.Millisecond); ; vm.ReportProgress() {
		select {
		case <-ticks:
		case <-done:
			return
		}
	}
}
