package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/inputfile"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/regen"
)

// blueprintFlags say what a driver is wanted for, and where to write.
type blueprintFlags struct {
	simFlags
	plan, modules, previous, out string
	incidents                    []string
	fromScratch                  bool
}

func (f *blueprintFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.plan, "plan", "", "take the goal and the bounds from `FILE`")
	flags.StringVar(&f.spec, "spec", "", "use the specification in `FILE` instead of the built-in one")
	flags.StringVar(&f.modules, "modules", "", "hold a Go driver to the modules in `FILE` (default: those of --previous)")
	flags.StringVar(&f.profile, "profile", "", "ask for a driver of the one device in `FILE`")
	flags.StringVar(&f.workload, "workload", "", "ask for a driver of the workload in `FILE`")
	flags.StringVar(&f.previous, "previous", "", "carry forward the accepted driver, the modules and the kept scenarios of the output folder `DIR`, and say what has changed (default, without --out: the last one)")
	flags.BoolVar(&f.fromScratch, "from-scratch", false, "do not give the generator the accepted driver")
	flags.StringArrayVar(&f.incidents, "incident", nil, "keep the scenarios at `PATH`, which this driver and every later one must pass; it may be repeated")
	flags.StringVar(&f.out, "out", "", "write to `DIR`, which must be missing or empty (default doorbell-out/"+cmd.Name()+"-N)")
}

func (f *blueprintFlags) load(cmd *cobra.Command) (b regen.Blueprint, out string, err error) {
	var last string
	if out = f.out; out == "" {
		if out, last, err = regen.NextFolder(filepath.Join("doorbell-out", cmd.Name())); err != nil {
			return b, "", err
		}
	}
	if f.plan != "" {
		if b.Plan, err = regen.ReadPlan(f.plan); err != nil {
			return b, "", err
		}
	}
	if f.modules != "" {
		if b.Modules, err = regen.ReadModules(f.modules); err != nil {
			return b, "", err
		}
	}
	if len(f.incidents) > 0 {
		scripts, err := inputfile.Runs(f.incidents, sim.Options{})
		if err != nil {
			return b, "", err
		}
		b.AddIncidents(scripts...)
	}
	options, err := f.simFlags.load()
	if err != nil {
		return b, "", err
	}
	b.Spec, b.Profile, b.Workload = options.Spec, options.Profile, options.Workload
	b.FromScratch = f.fromScratch
	if f.previous != "" {
		err = b.Follow(f.previous)
	} else if last != "" {
		if err = b.FollowSeries(last); err != nil {
			err = fmt.Errorf("%w (to go on without it, give --out or --previous)", err)
		}
	}
	return b, out, err
}

func newBlueprintCommand() *cobra.Command {
	var flags blueprintFlags
	cmd := newCommand("blueprint", "Write a folder with everything that a code generator needs to write a driver", cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		blueprint, out, err := flags.load(cmd)
		if err != nil {
			return err
		}
		if err := blueprint.Write(out); err != nil {
			return err
		}
		return writeString(cmd.OutOrStdout(), words.Printable(out)+"\n")
	})
	flags.register(cmd)
	return cmd
}
