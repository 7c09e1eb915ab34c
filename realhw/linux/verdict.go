package linux

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux/internal/hostile"
	"github.com/doorbell/doorbell/realhw/linux/internal/job"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// addViolation keeps the first of each check.
func (r *run) addViolation(name check.Name, message string) {
	if !slices.ContainsFunc(r.report.Violations, func(v Violation) bool { return v.Check == name }) {
		r.report.Violations = append(r.report.Violations, Violation{Check: name, Blame: check.BlameDriver, Message: message})
	}
}

const (
	warningLevel = 4
	// maxPolled is more than a host that now and then keeps QEMU waiting for seconds can cause.
	maxPolled       = 6
	missedInterrupt = "Linux found a completion only when its command timed out, so the driver misses interrupts"
	// noSGLWarning is what Linux 6.12 says when nvme-cli first uses any controller that lacks SGLs, which are optional.
	noSGLWarning = "using unchecked data buffer"
)

var (
	// No fault of a device excuses these. The last two are how Linux tells of a completion for no command.
	kernelBug        = regexp.MustCompile(`^(WARNING: CPU|BUG: |kernel BUG|Oops|general protection fault)|invalid id \d+ completed|could not locate request`)
	fileSystemDamage = regexp.MustCompile(`^(EXT4-fs error|Aborting journal)`)
	aboutFailedIO    = regexp.MustCompile(`I/O Error \(sct|critical medium error|callbacks suppressed`)
	// A module of the user's own taints the kernel, which says nothing of the controller.
	aboutStorage, aboutTaint = regexp.MustCompile(`(?i)nvme|ext4|jbd2|I/O error|` + regexp.QuoteMeta(vm.BDF(0))), regexp.MustCompile(`taint(s|ing) kernel`)
)

// judgeKernelRecord takes any complaint as a violation only if nothing can have given cause for one. A script can.
func (r *run) judgeKernelRecord(record job.LogRecord) {
	mentions := func(name string) bool { return name != "" && strings.Contains(record.Text, name) }
	// With a script, final errors strike the file system too.
	isBug := kernelBug.MatchString(record.Text) || fileSystemDamage.MatchString(record.Text) && (r.Script == "" || !r.has(FinalError))
	isOurs := aboutStorage.MatchString(record.Text) || mentions(r.report.Driver) || mentions(r.report.Disk)
	if strings.HasSuffix(record.Text, "timeout, completion polled") {
		if r.polled++; r.polled == maxPolled && r.Script == "" {
			r.addViolation(check.Progress, missedInterrupt)
		}
	}
	if r.has(FinalError) && aboutFailedIO.MatchString(record.Text) && !isBug {
		return
	}
	if !isBug && (record.Level > warningLevel || !isOurs || aboutTaint.MatchString(record.Text)) {
		return
	}
	if len(r.report.KernelComplaints) < maxListed {
		r.report.KernelComplaints = append(r.report.KernelComplaints, record.Text)
	}
	if isBug || len(r.Faults) == 0 && r.Script == "" && !strings.HasSuffix(record.Text, noSGLWarning) {
		r.addViolation(CheckKernelLog, "the kernel logged: "+record.Text)
	}
}

func (r *run) addGuestFailure(failure *vm.GuestError) {
	r.kernelLog.WriteString("The console ends:\n" + failure.Console)
	if _, reason, hasPanicked := strings.Cut(failure.Console, "Kernel panic - "); hasPanicked && r.isDriverAtWork() {
		reason, _, _ = strings.Cut(reason, "\n")
		r.addViolation(check.Panic, "the kernel panicked: "+reason)
		return
	}
	r.report.addInconclusive("the guest did not finish: %v; its console ends: %s", failure.Cause, lastLines(failure.Console))
}

// lastLines returns the whole lines of about the last 4 KiB.
func lastLines(text string) string {
	const keptBytes = 4 << 10
	if len(text) > keptBytes {
		text = text[len(text)-keptBytes:]
		text = text[strings.IndexByte(text[:keptBytes-1], '\n')+1:]
	}
	return strings.TrimSpace(strings.ToValidUTF8(text, "?"))
}

// judge comes after the last boot. A pass needs evidence that each thing which was asked for happened.
func (r *run) judge() {
	report := r.report
	for _, fault := range r.Faults {
		report.Faults[string(fault)] = r.drive.hostile.Struck[hostile.Fault(fault)]
	}
	if r.has(PowerCut) {
		report.Faults[string(PowerCut)] = uint64(len(report.PowerCuts))
	}
	if r.Lie != 0 {
		report.LiesTold = r.drive.hostile.LiesTold
	}
	for i := 0; i < len(report.Violations) && report.LiesTold > 0; i++ {
		report.Violations[i].Blame = check.BlameDevice
	}
	if report.BreachCount > 0 {
		r.addViolation(realhw.CheckConformance, "the driver breached NVMe: "+report.Breaches[0].Detail)
	}
	if r.drive != nil && r.Script == "" {
		r.judgeConduct()
	}
	if len(report.Violations) == 0 && report.hasEnded {
		r.findWhatDidNotHappen()
	}
	report.Verdict = sim.VerdictOf(len(report.Violations), len(report.Inconclusive))
}

// judgeConduct finds the mistakes that Linux's recovery, or the controller's refusal, kept from doing harm. A script may make them on purpose.
func (r *run) judgeConduct() {
	device := r.drive.hostile
	if device.StrayAbort != "" {
		r.addViolation(check.Progress, "the driver tried to abort "+device.StrayAbort+", which the controller did not have: it missed a doorbell or a completion, or named the wrong command")
	}
	if r.polled > 0 && !r.wasPaused && !device.WasPaused {
		r.addViolation(check.Progress, missedInterrupt)
	}
	if r.drive.firstIllegal != "" {
		r.addViolation(realhw.CheckConformance, "the driver sent an illegal command: "+r.drive.firstIllegal)
	}
	if slices.Contains(r.report.Cases, Case{Name: job.Shutdown, Status: realhw.Passed}) && !r.drive.hasShutDown() {
		r.addViolation(realhw.CheckConformance, "the driver let go of the controller before CSTS.SHST showed a complete shutdown")
	}
}

func (r *run) findWhatDidNotHappen() {
	report := r.report
	if len(report.IOQueues) == 0 {
		report.addInconclusive("no I/O command reached the controller")
	}
	if slices.ContainsFunc(report.Cases, func(c Case) bool { return r.Script != "" && c.Status == realhw.Skipped }) {
		report.addInconclusive("the script sent the controller no command")
	}
	isTheDriver := func(module string) bool {
		name, _, _ := strings.Cut(filepath.Base(module), ".")
		return strings.ReplaceAll(name, "-", "_") == r.driverModule
	}
	if len(r.Modules) > 0 && report.Driver != "" && !slices.ContainsFunc(r.Modules, isTheDriver) {
		report.addInconclusive("the kernel's driver %s took the controller, and none of the modules that were given did", report.Driver)
	}
	for _, fault := range Faults() {
		if r.has(fault) && report.Faults[string(fault)] == 0 {
			report.addInconclusive("the fault %s never struck; it needs more commands", fault)
		}
	}
	switch {
	case r.Lie != 0 && report.LiesTold == 0:
		report.addInconclusive("the lie %v was never told, since the driver sent too few commands of its kind", r.Lie)
	case r.Lie != 0:
		report.addInconclusive("the lie %v was told of %d commands, and nothing noticed", r.Lie, report.LiesTold)
	}
}

// isDriverAtWork tells a driver's panic from that of a kernel which cannot boot here at all.
func (r *run) isDriverAtWork() bool { return r.report.Commands > 0 || r.report.Kernel != "" }
