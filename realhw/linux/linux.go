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
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/lines"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux/internal/job"
	"github.com/doorbell/doorbell/realhw/vm"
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
	if errors.As(err, new(*vm.MissingError)) {
		return nil, &realhw.UnavailableError{Cause: err}
	} else if err != nil {
		return nil, err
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
		return nil, r.refusal
	}
	r.judge()
	r.report.Elapsed = time.Since(started)
	return r.report, r.saveLogs()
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
	// polled counts the completions that Linux found only when their commands timed out.
	polled int
	// refusal is bad input that showed only when the guest was being built.
	refusal error
	saveErr error
}

func (r *run) findRequirements() error {
	r.guest = vm.Config{
		QEMU: r.QEMU, Kernel: r.Kernel, Processors: r.Processors, ProgressTimeout: r.ProgressTimeout,
		Modules: append(slices.Clone(r.Modules), "ext4"), OnFile: r.saveGuestFile,
	}
	if len(r.Modules) == 0 {
		r.guest.Modules = append(r.guest.Modules, "nvme")
	}
	for _, name := range r.Programs {
		path, err := findProgram(name)
		if err != nil {
			return err
		}
		r.guest.Programs = append(r.guest.Programs, path)
	}
	for _, p := range []struct {
		name, debianPackage string
		isNeeded            bool
	}{{"mke2fs", "e2fsprogs", r.Script == ""}, {"e2fsck", "e2fsprogs", r.Script == ""}, {"busybox", "busybox", r.Script != ""}, {"nvme", "nvme-cli", false}} {
		switch path, err := findProgram(p.name); {
		case err == nil && (p.name != "busybox" || p.isNeeded):
			r.guest.Programs, r.plan.HasNVMeCLI = append(r.guest.Programs, path), p.name == "nvme"
		case p.isNeeded:
			return &vm.MissingError{What: p.name, Command: "sudo apt-get install " + p.debianPackage}
		}
	}
	r.guest.MemoryMiB = 512
	for _, file := range r.Files {
		r.guest.MemoryMiB += 3 * len(file.Data) >> 20 // it is in memory twice during the boot
	}
	if !r.QEMUController {
		r.guest.Remote = new(vm.Remote)
	}
	return vm.Check(r.guest)
}

// findProgram also looks where Debian keeps the tools that are not on a user's PATH.
func findProgram(name string) (path string, err error) {
	path, err = exec.LookPath(name)
	for _, folder := range []string{"/usr/sbin", "/sbin"} {
		if err != nil && name == filepath.Base(name) {
			if found, otherErr := exec.LookPath(filepath.Join(folder, name)); otherErr == nil {
				return found, nil
			}
		}
	}
	return path, err
}

var (
	// errPowerCut ends a boot that is to be followed by another.
	errPowerCut = errors.New("the power was cut")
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
	if listener.grace != nil {
		listener.grace.Stop()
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

// saveGuestFile keeps an error for the end, since the run is worth more than the file.
func (r *run) saveGuestFile(file vm.File) error {
	r.save(filepath.Join("guest", filepath.FromSlash(file.Name)), file.Data)
	return nil
}

func (r *run) save(name string, data []byte) {
	if r.OutDir != "" && r.saveErr == nil {
		r.saveErr = atomicfile.WriteFile(filepath.Join(r.OutDir, name), data)
	}
}

// saveLogs writes the empty ones too, so that none is left from an earlier run.
func (r *run) saveLogs() error {
	var report, commands strings.Builder
	if r.drive != nil {
		r.drive.recent.write(&commands)
	}
	err := WriteJSON(&report, r.report)
	r.save("report.json", []byte(report.String()))
	r.save("commands.log", []byte(commands.String()))
	r.save("kernel.log", []byte(r.kernelLog.String()))
	r.save("script.log", []byte(r.scriptLog.String()))
	return errors.Join(err, r.saveErr)
}
