package realhw

import (
	"context"
	"errors"
	"fmt"
	"net"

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
		return nil, errors.New("a drive has its own block size")
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	var (
		summary *serve.Summary
		misfit  error
		suites  Suites
	)
	suites.TakeQuirks(config.Sim.Profile)
	// For a server, the end of the context is no interruption.
	report, err := use(context.WithoutCancel(ctx), Config{Target: target, Suites: suites, OnProgress: config.OnProgress}, func(b *bench) (err error) {
		guardBytes := uint64(2 * guardBlocks * b.geometry.BlockBytes)
		if b.CapBytes <= guardBytes {
			misfit = fmt.Errorf("the guard blocks alone take %d bytes of the cap on bytes written", guardBytes)
		} else {
			misfit = config.Fit(b.geometry.BlockBytes, uint64(b.field.Blocks))
		}
		if misfit != nil {
			return nil
		}
		config.MaxWrittenBytes = b.CapBytes - guardBytes
		return b.betweenGuards(func(r *runner) (err error) {
			config.Sim.Drive, config.Sim.Profile = r.shim, &b.profile
			summary, err = serve.Run(ctx, listener, config)
			b.report.Runs++
			return err
		})
	})
	if summary == nil {
		return nil, errors.Join(misfit, err)
	}
	report.addTo(summary)
	return summary, err
}

// addTo tells a summary what was found around the serving.
func (r *Report) addTo(s *serve.Summary) {
	d := r.Drives[0]
	s.Drive = &serve.Drive{
		Device: d.Device, Model: d.Model, Serial: d.Serial, Emulated: vm.InGuest(),
		FirstLBA: uint64(d.WindowFirst) + guardBlocks, CommandErrors: d.CommandErrors, FenceRefusals: d.FenceRefusals,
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
