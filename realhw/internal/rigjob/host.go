// Package rigjob carries the work of realhw.RunInRig into a QEMU guest, and its reports and files out.
//
// The guest runs the same executable as the host (see package vm). [Plan.Run] boots it
// once for the suites and the first write phase of a power cut, and again after each
// cut. Each phase is one [Job]: a JSON file, and a command line that names it. In the
// guest, [Serve] recognizes that command line and hands the job to its caller.
//
// A job answers on standard output. A write phase streams its commit log there, so
// that the host has it when QEMU is killed. The other phases print a report, which
// this package does not look into. Progress goes to standard error. With [Checkpoint]
// a job sends its files and its report so far, which the host keeps if the guest then dies.
package rigjob

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/doorbell/doorbell/internal/lines"
	"github.com/doorbell/doorbell/realhw/internal/powercut"
	"github.com/doorbell/doorbell/realhw/vm"
)

// Plan is all the work for one emulated drive.
type Plan struct {
	// Drive's image is made if it does not exist.
	Drive vm.Drive
	// These three are as in [vm.Config].
	Kernel, QEMU    string
	ProgressTimeout time.Duration
	// Settings goes into each job as JSON, and comes out in the argument of [Serve].
	Settings any
	Inputs   PackedInputs
	// HasSuites says that the first boot has a phase for the suites.
	HasSuites bool
	PowerCuts int

	// OnReport gets each report, and OnFile each file of the guest's output folder and each record of a cut.
	OnReport   func(report []byte) error
	OnFile     func(vm.File) error
	OnProgress func(string)
	// OnTrace may be nil.
	OnTrace func(vm.Trace)

	// verify is the job that follows the latest cut.
	verify Job
	// checkpoint is the latest report of the suites, while they run.
	checkpoint []byte
}

// Run boots the guest until every phase is done, or one fails.
func (p *Plan) Run(ctx context.Context) error {
	err := makeImage(p.Drive.Image, p.Drive.BlockBytes)
	for cycle := 0; err == nil && cycle <= p.PowerCuts; cycle++ {
		var jobs []Job
		if cycle > 0 {
			jobs = append(jobs, p.verify)
		} else if p.HasSuites {
			jobs = append(jobs, Job{Phase: Suites, Inputs: p.Inputs})
		}
		if cycle < p.PowerCuts {
			jobs = append(jobs, Job{Phase: Write, Cycle: cycle + 1})
		}
		err = p.boot(ctx, jobs)
	}
	return err
}

// makeImage makes the largest sparse image that the file system takes, unless there is an image already.
func makeImage(path string, blockBytes int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	// The first size has LBAs past 32 bits.
	if err = file.Truncate((1<<33 + 1<<20) * int64(blockBytes)); err != nil {
		err = file.Truncate(1 << 21 * int64(blockBytes))
	}
	return errors.Join(err, file.Close())
}

// memoryMiB has room for the input files, which are in memory twice during the boot, and for a driver to be compiled and run.
func (p *Plan) memoryMiB() int {
	const baseMiB, driverMiB = 512, 1024
	total := baseMiB
	for _, file := range p.Inputs.files {
		total += 3 * len(file.Data) >> 20
	}
	if p.Inputs.HasDriver {
		total += driverMiB
	}
	return total
}

func (p *Plan) boot(ctx context.Context, jobs []Job) error {
	config := vm.Config{
		Kernel: p.Kernel, QEMU: p.QEMU, Drives: []vm.Drive{p.Drive}, MemoryMiB: p.memoryMiB(), ProgressTimeout: p.ProgressTimeout,
		AllowCut: p.PowerCuts > 0, Trace: p.OnTrace != nil, OnFile: p.takeFile,
	}
	for _, job := range jobs {
		job.Settings = p.Settings
		data, err := json.Marshal(job)
		if err != nil {
			return err
		}
		config.Files = append(config.Files, vm.File{Name: string(job.Phase), Data: data})
		config.Files = append(config.Files, job.Inputs.files...)
		config.Commands = append(config.Commands, vm.Command{Args: []string{jobArgument, string(job.Phase)}, Stderr: lines.NewWriter(p.OnProgress)})
	}
	result, err := vm.Run(ctx, config)
	if p.OnTrace != nil {
		p.OnTrace(result.Trace)
	}
	for i, output := range result.Outputs {
		err = errors.Join(err, p.collect(jobs[i], output, &result))
	}
	return err
}

func (p *Plan) takeFile(file vm.File) error {
	if file.Name != checkpointFile {
		return p.OnFile(file)
	}
	p.checkpoint = file.Data
	return nil
}

// collect takes what one job printed. A write phase succeeds only by being cut.
func (p *Plan) collect(job Job, output vm.Output, result *vm.Result) error {
	if job.Phase == Suites && output.ExitStatus != 0 && p.checkpoint != nil {
		if err := p.OnReport(p.checkpoint); err != nil {
			return err
		}
	}
	switch {
	case job.Phase == Write && result.Cut:
		record := vm.File{Name: powercut.RecordName(job.Cycle), Data: output.Stdout}
		p.verify = Job{Phase: Verify, Cycle: job.Cycle, CacheDropped: result.CacheDropped, Inputs: PackedInputs{files: []vm.File{record}}}
		return p.OnFile(record)
	case output.ExitStatus == vm.Interrupted:
		return fmt.Errorf("the %s phase never ended", job.Phase)
	case output.ExitStatus != 0 || job.Phase == Write:
		return fmt.Errorf("the %s phase ended with status %d: %s", job.Phase, output.ExitStatus, bytes.TrimSpace(output.Stderr))
	}
	return p.OnReport(output.Stdout)
}
