// Package linux boots a stock kernel in QEMU, whose own NVMe driver drives [model.Controller] as a PCI device.
//
// That tests the model against a host that we did not write, and tests any native driver against a hostile
// device. **The driver is not mediated**: whatever it sends is executed, and [Report.Breaches] says
// only afterwards where it broke NVMe. It needs no root and no network, and the host must be Linux on amd64.
//
// Call [InitGuest] first in main, then [Run], and print the [Report] with [WriteText], [WriteJSON] or [WriteJUnit].
//
// # For maintainers
//
//	guest: job → Linux's driver → QEMU ⇄ proxy → function → model ← hostile
//
// The packages under internal are named there. This one joins them, and turns what they find into a verdict.
package linux

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/lines"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux/internal/job"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/check"
)

// InitGuest must come first in the main, or TestMain, of a program that calls [Run]. It returns at once, except in the guest.
func InitGuest() {
	vm.Init()
	job.Serve()
}

// Run boots the guest, once more after each power cut. With no report, nothing was run: the error is then a
// [realhw.UnavailableError] if the machine lacks something, and otherwise bad input. An error beside a report is about saving files.
func Run(ctx context.Context, config Config) (*Report, error) {
	if err := config.prepare(); err != nil {
		return nil, err
	}
	r := &run{Config: config, plan: config.plan(), report: newReport(&config)}
	err := r.findRequirements()
	if err == nil {
		err = r.checkOutDir()
	}
	if err != nil {
		return nil, markUnavailable(err)
	}
	if config.QEMUController {
		folder, err := os.MkdirTemp("", "doorbell-images-")
		if err != nil {
			return nil, &realhw.UnavailableError{Cause: err}
		}
		defer os.RemoveAll(folder)
		// QEMU fails the model's longest transfers.
		disk := vm.Drive{Image: filepath.Join(folder, "disk"), Blocks: config.model().Capacity, TransferPages: 512, Volatile: true}
		r.guest.Trace, r.guest.Drives = true, []vm.Drive{disk}
	} else if r.drive, err = newDrive(&config, r.report); err != nil {
		return nil, err
	}

	started := time.Now()
	for r.plan.Boot = 1; r.boot(ctx); r.plan.Boot++ {
	}
	if r.refusal != nil {
		return nil, markUnavailable(r.refusal)
	}
	r.judge()
	r.report.Elapsed = time.Since(started)
	return r.report, r.saveLogs()
}

func markUnavailable(err error) error {
	if errors.As(err, new(*vm.MissingError)) {
		return &realhw.UnavailableError{Cause: err}
	}
	return err
}

// run is the state that lasts over the boots.
type run struct {
	Config
	guest  vm.Config
	plan   job.Plan
	report *Report
	// drive is nil with QEMU's controller.
	drive *drive

	kernelLog, scriptLog strings.Builder
	// driverModule is the module of the driver that took the controller.
	driverModule string
	// polled counts the completions that Linux found only when their commands timed out.
	polled int
	// wasPaused says that the host kept the guest waiting for long enough that a command could time out.
	wasPaused bool
	// refusal is bad input that showed only when the guest was being built.
	refusal error
	saveErr error
}

var (
	// errPowerCut ends a boot that is to be followed by another.
	errPowerCut = errors.New("the power was cut")
	errStuck    = errors.New("it made no progress")
	// errDecided ends one that goes on for long after a violation, as that of a driver which is lost may.
	errDecided = errors.New("the run has failed")
)

// boot reports whether it ended in a power cut.
func (r *run) boot(ctx context.Context) (wasCut bool) {
	if r.plan.Boot > scriptMaxBoots {
		r.report.addInconclusive("the script cut the power in each of %d boots, and never ended", scriptMaxBoots)
		return false
	}
	r.plan.EndsInCut = r.has(PowerCut) && r.plan.Boot <= job.Cuts
	r.report.Boots++
	r.progress("boot %d", r.plan.Boot)
	power, end := context.WithCancelCause(ctx)
	defer end(nil)
	listener := &listener{run: r, endBoot: end}
	result, err := r.runGuest(power, end, listener)
	listener.stop()
	if errors.Is(err, errStuck) && r.Script == "" && listener.hasHung() {
		r.addViolation(check.Progress, fmt.Sprintf("the guest was running, and no request ended for %v", r.ProgressTimeout))
		err = errDecided
	} else if errors.Is(err, errStuck) {
		err = &vm.GuestError{Cause: err, Console: result.Console}
	}
	r.report.addTrace(result.Trace)

	failure, isGuestError := errors.AsType[*vm.GuestError](err)
	switch {
	case errors.Is(err, errPowerCut):
		return true
	case errors.Is(err, errDecided):
	case ctx.Err() != nil:
		r.report.addInconclusive("it was interrupted")
	case isGuestError:
		r.addGuestFailure(failure)
	case err != nil && len(result.Outputs) == 0 && r.plan.Boot == 1 && power.Err() == nil:
		r.refusal = err
	case err != nil:
		r.report.addInconclusive("%v", err)
	case result.Outputs[0].ExitStatus != 0:
		r.report.addInconclusive("the guest's job ended with status %d: %s", result.Outputs[0].ExitStatus, lastLines(string(result.Outputs[0].Stderr)))
	default:
		r.report.hasEnded = true
	}
	return false
}

func (r *run) runGuest(power context.Context, end context.CancelCauseFunc, l *listener) (_ vm.Result, err error) {
	plan, err := json.Marshal(r.plan)
	if err != nil {
		return vm.Result{}, err
	}
	guest := r.guest
	guest.Files = append([]vm.File{{Name: job.PlanFile, Data: plan}, {Name: job.ScriptFile, Data: []byte(r.Script)}}, r.Files...)
	if r.plan.Boot == 2 && r.Script == "" {
		// DMA through bounce buffers shows a driver that maps the wrong way. It rules out long transfers.
		guest.KernelArguments = []string{"swiotlb=force"}
	}
	stdout, stderr := lines.NewWriter(l.takeEvent), lines.NewWriter(l.takeOutput)
	defer stderr.Flush()
	guest.Commands = []vm.Command{{Args: []string{job.Argument}, Stdout: stdout, Stderr: stderr}}
	if r.drive != nil {
		var detach func()
		if guest.Remote, detach, err = r.drive.attach(end); err != nil {
			return vm.Result{}, err
		}
		defer detach()
	}
	return vm.Run(power, guest)
}

func (r *run) progress(format string, args ...any) {
	if r.OnProgress != nil {
		r.OnProgress(fmt.Sprintf(format, args...))
	}
}
