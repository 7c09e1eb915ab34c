package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/inputfile"
	"github.com/doorbell/doorbell/internal/parallel"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
)

// The help of flags that several commands have.
const (
	specUsage     = "enforce the specification in `FILE` instead of the built-in NVMe one"
	workloadUsage = "take the requests from the workload in `FILE`, which doorbell import writes"
	jobsUsage     = "do `J` runs at once (default: one for each core)"
)

var driverUsage = "use the driver `NAME|FILE`: " + strings.Join(sim.Drivers(), ", ") + ", a wasm module, a static executable or a Go package folder"

// aboveZero is the annotation that [requireAboveZero] gives a flag.
const aboveZero = "above zero"

// requireAboveZero is for the flags whose zero would stand for a default, or for no bound, in a configuration.
func requireAboveZero(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if err := cmd.Flags().SetAnnotation(name, aboveZero, nil); err != nil {
			panic(err)
		}
	}
}

// checkFlags refuses the values that parse but cannot be meant. An empty one is refused so
// that --spec "$UNSET" does not pass under the default specification.
func checkFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		_, mustBePositive := flag.Annotations[aboveZero]
		switch value := flag.Value.String(); {
		case value == "" || value == "[]":
			err = fmt.Errorf("--%s is empty", flag.Name)
		case !mustBePositive || value != "0" && value != "0s" && value[0] != '-':
		case flag.Name == "jobs":
			err = fmt.Errorf("--jobs must be from 1 to %d", parallel.MaxJobs)
		default:
			err = fmt.Errorf("--%s must be above zero", flag.Name)
		}
	})
	return err
}

// simFlags say what to simulate. A command registers those that it has, and the others stay empty.
type simFlags struct {
	spec, profile, workload, driver string
	// driverFile is open from loadDriver to close, if the driver is not built in.
	driverFile *artifact.Driver
}

// load reads all but the driver, which may take seconds to build and so comes after every other input.
func (f *simFlags) load() (options sim.Options, err error) {
	if f.spec != "" {
		options.Spec, err = inputfile.Spec(f.spec)
	}
	if f.profile != "" && err == nil {
		options.Profile, err = scenario.ReadProfile(f.profile)
	}
	if f.workload != "" && err == nil {
		options.Workload, err = workload.Open(f.workload)
	}
	return options, err
}

// artifactName is what traces and scenarios call a driver from a file.
const artifactName = "foreign"

func artifactOptions() artifact.Options {
	return artifact.Options{Wasm: wasm.Config{CacheDir: wasm.DefaultCacheDir()}}
}

// loadDriver makes a built-in driver, or else the one at that path, the options' driver.
func (f *simFlags) loadDriver(cmd *cobra.Command, options *sim.Options) (err error) {
	if options.Driver = f.driver; f.driver == "" || slices.Contains(sim.Drivers(), f.driver) {
		return nil
	}
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	switch f.driverFile, err = artifact.Open(ctx, f.driver, artifactOptions()); {
	case errors.Is(err, confine.ErrUnavailable), err != nil && ctx.Err() != nil:
		return exitWith(exitInconclusive, err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no driver named %q; there are: %s; nor is there such a file", f.driver, strings.Join(sim.Drivers(), ", "))
	case err == nil:
		options.Driver, options.Drivers = artifactName, map[string]driver.Factory{artifactName: f.driverFile.New}
		options.Unavailable = confine.ErrUnavailable
	}
	return err
}

func (f *simFlags) close() {
	if f.driverFile != nil {
		_ = f.driverFile.Close() // the command is over, and nothing of the driver outlives the process
	}
}
