package realhw

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/suite"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/serve"
)

// Serve is [serve.Run] on a drive, after the refusals of [Run] and behind its fence. The export
// starts after the window's first guard blocks. Of the configuration's profile, only the quirks
// count. With no summary, no client was served.
func Serve(ctx context.Context, listener net.Listener, target Target, config serve.Config) (*serve.Summary, error) {
	defer listener.Close()
	if config.BlockBytes != 0 {
		return nil, errors.New("a drive has its own block size; leave out --block-bytes")
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	var (
		summary   *serve.Summary
		configErr error
		suites    Suites
	)
	suites.TakeQuirks(config.Sim.Profile)
	// For a server, the end of the context is no interruption.
	report, err := withTester(context.WithoutCancel(ctx), Config{Target: target, Suites: suites, OnProgress: config.OnProgress}, func(t *tester) (err error) {
		guardBytes := uint64(2 * drive.GuardBlocks * t.drive.Geometry.BlockBytes)
		if t.CapBytes <= guardBytes {
			configErr = fmt.Errorf("the guard blocks alone take %d bytes of the cap on bytes written; raise it with --max-written", guardBytes)
		} else {
			configErr = config.Fit(t.drive.Geometry.BlockBytes, uint64(t.drive.TestArea.Blocks))
		}
		if configErr != nil {
			return nil
		}
		config.MaxWrittenBytes = t.CapBytes - guardBytes
		return t.betweenGuards(func(runner *suite.Runner) (err error) {
			config.Sim.Drive, config.Sim.Profile = runner.Shim, &t.drive.Profile
			summary, err = serve.Run(ctx, listener, config)
			t.report.Runs++
			return err
		})
	})
	if summary == nil {
		return nil, errors.Join(configErr, err)
	}
	report.addTo(summary)
	return summary, err
}

// addTo adds to a summary what was found on the drive before and after serving.
func (r *Report) addTo(s *serve.Summary) {
	d := r.Drives[0]
	s.Drive = &serve.Drive{
		Device: d.Device, Model: d.Model, Serial: d.Serial, Emulated: vm.InGuest(),
		FirstLBA: uint64(d.WindowFirst) + drive.GuardBlocks, CommandErrors: d.CommandErrors, FenceRefusals: d.FenceRefusals,
	}
	if s.Checks[CheckGuards] = serve.NotRun; d.Guards == GuardsWhole {
		s.Checks[CheckGuards] = serve.Passed
	}
	for _, v := range r.Violations {
		s.Checks[v.Check] = serve.Violated
		s.Violations = append(s.Violations, serve.Violation{Check: v.Check, Blame: v.Blame, Times: v.Runs, Message: v.Message, Events: []string{}})
	}
	s.Inconclusive = append(s.Inconclusive, r.Inconclusive...)
	if s.Verdict == sim.Pass || r.Verdict == sim.Violation {
		s.Verdict = r.Verdict
	}
}
