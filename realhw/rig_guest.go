package realhw

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/doorbell/doorbell/realhw/internal/powercut"
	"github.com/doorbell/doorbell/realhw/internal/rigjob"
	"github.com/doorbell/doorbell/realhw/vm"
)

// InitGuest must come first in the main, or TestMain, of a program that calls [RunInRig]. If drivers are
// executables, it comes just after process.Trampoline. It returns at once, except in the rig's guest.
func InitGuest() {
	vm.Init()
	var config Config
	rigjob.Serve(&config, func(job *rigjob.Job) error { return runJob(context.Background(), job, config) })
}

// runJob is the guest's side of [RunInRig].
func runJob(ctx context.Context, job *rigjob.Job, config Config) error {
	in, err := job.Inputs.Unpack(ctx)
	if err != nil {
		return err
	}
	config.Spec, config.Scenarios, config.Artifact, config.Workload = in.Spec, in.Scenarios, in.Driver, in.Workload
	config.OnProgress = func(text string) { fmt.Fprintln(os.Stderr, text) }
	config.Cut = func(context.Context) error { return vm.RequestCut() }
	// The host repeats the power cuts, with a job for each phase.
	config.PowerCuts, config.noWarning = 0, true
	var report *Report
	switch job.Phase {
	case rigjob.Write:
		options := cycleOptions(config.FirstSeed, job.Cycle, new(rigjob.StdoutRecord))
		options.Stall = vm.StallDrives
		return writePhase(ctx, config, options)
	case rigjob.Verify:
		config.cutsBefore = job.Cycle - 1
		// The write phase sent nothing after it asked for the cut, and all that it had printed by then reached the host.
		options := powercut.VerifyOptions{Signs: powercut.Signs{KilledByRig: job.CacheDropped}, RecordIsWhole: true}
		report, err = verifyAfterCut(ctx, config, powercut.RecordName(job.Cycle), options)
	default:
		config.onResult = new(checkpointer).take
		// The host has already validated the input.
		report, err = withTester(ctx, config, (*tester).runAll)
	}
	if report == nil {
		return err
	}
	return WriteJSON(os.Stdout, report)
}

// checkpointer sends the report so far whenever it has a new finding, and otherwise only now and then, since that is slow.
type checkpointer struct {
	sentAt   time.Time
	findings int
}

func (c *checkpointer) take(report *Report) error {
	const interval = 2 * time.Second
	vm.ReportProgress()
	findings := len(report.Violations) + len(report.Inconclusive)
	if findings == c.findings && time.Since(c.sentAt) < interval {
		return nil
	}
	text, err := json.Marshal(report)
	if err == nil {
		err = rigjob.Checkpoint(text)
	}
	c.sentAt, c.findings = time.Now(), findings
	return err
}
