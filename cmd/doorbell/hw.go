package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/inputfile"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

func newHardwareCommand() *cobra.Command {
	return newGroup("hw", "Run the scenarios and seeds on a real NVMe drive, through VFIO",
		newHardwareListCommand(), newHardwareRunCommand(), newHardwareVMCommand(), newHardwareLinuxCommand())
}

// suiteFlags are shared by hw run and hw vm.
type suiteFlags struct {
	suites realhw.Suites
	simFlags
	noScenarios bool
	cases       []string
	outDir      string
}

func (f *suiteFlags) register(cmd *cobra.Command, defaultSeeds uint64) {
	flags := cmd.Flags()
	flags.Uint64Var(&f.suites.FirstSeed, "seed", 1, "start at the seed `N`")
	flags.Uint64Var(&f.suites.Seeds, "seeds", defaultSeeds, "run `K` seeds, N to N+K-1; 0 for none")
	flags.DurationVar(&f.suites.Duration, "duration", 0, "run seeds for the time `D` instead of a count")
	flags.BoolVar(&f.noScenarios, "no-scenarios", false, "run no scenario")
	flags.BoolVar(&f.suites.SkipConformance, "no-devicetest", false, "skip the NVMe conformance tests and the timing of commands")
	flags.BoolVar(&f.suites.StatusCases, "status-cases", false, "also send the seven harmless illegal commands of devicetest; the drive may log each as an error")
	flags.StringArrayVar(&f.cases, "case", nil, "run only the case of devicetest or the scenario that the report calls `NAME`; may be repeated")
	flags.IntVar(&f.suites.PowerCuts, "power-cuts", 0, "write, cut the power and verify, `N` times")
	flags.StringVar(&f.spec, "spec", "", specUsage)
	flags.StringVar(&f.driver, "driver", "", "in seeds, "+driverUsage)
	flags.StringVar(&f.workload, "workload", "", workloadUsage)
	flags.StringVar(&f.profile, "profile", "", "take the drive's known quirks from the profile in `FILE`")
	flags.BoolVar(&f.suites.AllTraces, "all-traces", false, "save the traces of the seeds that pass too")
	flags.StringVar(&f.outDir, "out", "doorbell-out", "write traces, failing scenarios and the profile into `DIR`")
	withPageFlags(cmd)
	requireAboveZero(cmd, "duration")
	cmd.MarkFlagsMutuallyExclusive("seeds", "duration")
	cmd.MarkFlagsMutuallyExclusive("status-cases", "no-devicetest")
}

func (f *suiteFlags) load(cmd *cobra.Command, paths []string) (suites realhw.Suites, err error) {
	suites = f.suites
	switch {
	case suites.PowerCuts < 0:
		return suites, errors.New("--power-cuts must not be negative")
	case f.noScenarios && len(paths) > 0:
		return suites, errors.New("--no-scenarios is given with scenarios")
	case suites.Duration > 0:
		suites.Seeds = 0
	}
	if !f.noScenarios {
		if suites.Scenarios, err = inputfile.Runs(paths, sim.Options{}); err != nil {
			return suites, err
		}
	}
	if len(f.cases) > 0 {
		if err := keepCases(cmd, &suites, f.cases); err != nil {
			return suites, err
		}
	}
	options, err := f.simFlags.load()
	if err != nil {
		return suites, err
	}
	suites.TakeQuirks(options.Profile)
	suites.ProfilePath, suites.Spec, suites.Workload = f.profile, options.Spec, options.Workload
	if suites.Workload != nil && !cmd.Flags().Changed("seeds") && suites.Duration == 0 {
		suites.Seeds = max(suites.Seeds, suites.Workload.Stretches())
	}
	err = f.loadDriver(cmd, &options)
	if suites.Artifact = f.driverFile; suites.Artifact == nil {
		suites.Driver = options.Driver
	}
	return suites, err
}

// keepCases leaves only the named scenarios and cases of devicetest to run.
func keepCases(cmd *cobra.Command, suites *realhw.Suites, names []string) error {
	for _, other := range []string{"seed", "seeds", "duration", "driver", "workload", "power-cuts", "write-until-cut", "verify-after-cut"} {
		// A count of zero asks for nothing more.
		if cmd.Flags().Changed(other) && (other != "seeds" && other != "power-cuts" || flagValue(cmd, other) != "0") {
			return fmt.Errorf("--case runs only the cases that it names, so it does not go with --%s", other)
		}
	}
	suites.Scenarios = slices.DeleteFunc(suites.Scenarios, func(s *scenario.Scenario) bool { return !slices.Contains(names, s.File) })
	suites.Cases = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(suites.Scenarios, func(s *scenario.Scenario) bool { return s.File == name })
	})
	if err := devicetest.ValidateCases(suites.Cases); err != nil {
		return fmt.Errorf("--case: %w; nor has any scenario of this run that path", err)
	}
	suites.Seeds, suites.StatusCases = 0, false
	suites.SkipConformance = suites.SkipConformance || len(suites.Cases) == 0
	return nil
}

// finishHardware prints the report, if the run came as far as having one.
func finishHardware(cmd *cobra.Command, report *realhw.Report, err error) error {
	if report == nil {
		return hardwareError(err)
	}
	addCommandLines(cmd, report)
	err = errors.Join(err, writeOutput(cmd, flagValue(cmd, "html"), bind(realhw.WriteHTML, report)))
	return finishWith(cmd, report, report.Verdict, err, realhw.WriteText, realhw.WriteJSON, realhw.WriteJUnit)
}

func hardwareError(err error) error {
	if errors.As(err, new(*realhw.UnavailableError)) {
		return exitWith(exitInconclusive, err)
	}
	return err
}
