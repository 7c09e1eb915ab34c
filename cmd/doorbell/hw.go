package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/sim"
)

func newHardwareCommand() *cobra.Command {
	return newGroup("hw", "Run the same suites on a real controller, through VFIO",
		newHardwareListCommand(), newHardwareRunCommand(), newHardwareVMCommand())
}

// suiteFlags are shared by hw run and hw vm.
type suiteFlags struct {
	suites                realhw.Suites
	specPath, profilePath string
	driver, workloadPath  string
	loaded                loadedDriver
	noScenarios           bool
	outDir                string
	output                outputFlags
}

func (f *suiteFlags) register(cmd *cobra.Command, defaultSeeds uint64) {
	flags := cmd.Flags()
	flags.Uint64Var(&f.suites.FirstSeed, "seed", 1, "the first seed `N`")
	flags.Uint64Var(&f.suites.Seeds, "seeds", defaultSeeds, "run `K` seeds, N to N+K-1; 0 for none")
	flags.DurationVar(&f.suites.Duration, "duration", 0, "run seeds for the time `D` instead of a count")
	flags.BoolVar(&f.noScenarios, "no-scenarios", false, "run no scenario")
	flags.BoolVar(&f.suites.SkipConformance, "no-devicetest", false, "leave out devicetest and the timing of commands")
	flags.IntVar(&f.suites.PowerCuts, "power-cuts", 0, "write, cut the power and verify, `N` times")
	flags.StringVar(&f.specPath, "spec", "", "enforce the specification in `FILE` instead of the NVMe one")
	flags.StringVar(&f.driver, "driver", "", "in seeds, "+driverUsage)
	flags.StringVar(&f.workloadPath, "workload", "", workloadUsage)
	flags.StringVar(&f.profilePath, "profile", "", "take the quirks from the profile in `FILE`")
	flags.BoolVar(&f.suites.AllTraces, "all-traces", false, "save the traces of the seeds that pass too")
	flags.StringVar(&f.outDir, "out", "doorbell-out", "write traces, failing scenarios and the profile into `DIR`")
	f.output.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("seeds", "duration")
}

func (f *suiteFlags) load(cmd *cobra.Command, paths []string) (suites realhw.Suites, err error) {
	suites = f.suites
	switch timed := cmd.Flags().Changed("duration"); {
	case timed && suites.Duration <= 0, suites.PowerCuts < 0:
		return suites, errors.New("--duration must be above zero, and --power-cuts not below")
	case f.noScenarios && len(paths) > 0:
		return suites, errors.New("--no-scenarios is given with scenarios")
	case timed:
		suites.Seeds = 0
	}
	if !f.noScenarios {
		if suites.Scenarios, err = loadScenarios(paths); err != nil {
			return suites, err
		}
	}
	profile, err := loadProfile(f.profilePath)
	if err != nil {
		return suites, err
	}
	suites.TakeQuirks(profile)
	suites.ProfilePath = f.profilePath
	if suites.Spec, err = loadSpec(f.specPath); err != nil {
		return suites, err
	}
	if suites.Workload, err = loadWorkload(f.workloadPath); err != nil {
		return suites, err
	}
	if suites.Workload != nil && !cmd.Flags().Changed("seeds") && suites.Duration == 0 {
		suites.Seeds = max(suites.Seeds, suites.Workload.Stretches())
	}
	var options sim.Options
	f.loaded, err = loadDriver(cmd, f.driver, &options)
	if suites.Artifact = f.loaded.file; suites.Artifact == nil {
		suites.Driver = options.Driver
	}
	return suites, err
}

func hardwareProgress(cmd *cobra.Command) func(string) {
	return func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), "doorbell:", words.Printable(text)) }
}

// finish prints the report, if the run came as far as having one.
func (f *suiteFlags) finish(cmd *cobra.Command, report *realhw.Report, err error) error {
	if report == nil {
		return hardwareError(err)
	}
	return finishWith(&f.output, cmd, report, report.Verdict, err, realhw.WriteText, realhw.WriteJSON, realhw.WriteJUnit)
}

func hardwareError(err error) error {
	if errors.As(err, new(*realhw.UnavailableError)) {
		return exitWith(exitInconclusive, err)
	}
	return err
}
