// Package realhw runs the simulator's scenarios and seeds on a real NVMe
// controller, through the same mediator, adapter, adversaries and checks.
//
// It destroys the data in its window of the drive. Everything that it sends goes
// through a fence that holds it to that window.
package realhw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
	"github.com/doorbell/doorbell/spec"
)

// Target says which drive to use, and how much of it.
type Target struct {
	// Device is the controller's PCI address.
	Device string
	// Serial must be the drive's serial number. It is the user's consent.
	Serial string
	// Namespace zero means 1.
	Namespace nvme.Namespace
	// Bind allows taking the controller from its driver, for the time of the run.
	Bind bool
	// Overwrite allows a drive that holds a partition table or a file system.
	Overwrite bool
	// First and Blocks are the window. Zero blocks means all from First on.
	First  nvme.LBA
	Blocks nvme.Blocks
	// CapBytes is the most to write. Zero means [DefaultCapBytes].
	CapBytes uint64

	// Bus, if set, is used instead of opening Device.
	Bus device.Bus `json:"-"`
}

// DefaultCapBytes keeps a forgotten run from wearing a drive out.
const DefaultCapBytes = 64 << 30

// Suites says what to run.
type Suites struct {
	// SkipConformance leaves out devicetest and the timing of commands.
	SkipConformance bool
	Scenarios       []*scenario.Scenario `json:"-"`
	// Seeds are run from FirstSeed until there have been so many, or for the Duration.
	FirstSeed, Seeds uint64
	Duration         time.Duration
	// Spec overrides the specification of the scenarios and the seeds.
	Spec *spec.Spec `json:"-"`
	// Driver names the built-in driver of the seeds, and Artifact is a confined one in its
	// place. With neither, each seed draws its own. Scenarios and power cuts keep theirs.
	Driver   string
	Artifact *artifact.Driver `json:"-"`
	// Workload supplies the requests of the seeds.
	Workload *workload.Workload `json:"-"`
	// DistrustFUA has only a flush count as durability.
	DistrustFUA bool
	// NoWriteZeroes and NoDiscard keep those commands from the drive, as if it lacked them.
	NoWriteZeroes, NoDiscard bool
	// ProfilePath is the file that the quirks are from, if any. A run never replaces it: where
	// that is the file drive.profile of the output folder, the new one is drive.new.profile.
	ProfilePath string `json:"-"`
	// AllTraces saves the traces of seeds that pass too. Those of scenarios are always saved.
	AllTraces bool
	// PowerCuts is how many times to write, cut the power and verify.
	PowerCuts int
}

// TakeQuirks takes what a profile, which may be nil, knows to be wrong with the drive.
func (s *Suites) TakeQuirks(profile *scenario.Profile) {
	if profile != nil {
		s.DistrustFUA, s.NoWriteZeroes, s.NoDiscard = profile.DistrustFUA, profile.NoWriteZeroes, profile.NoDiscard
	}
}

func (s *Suites) outputPath(folder, name string) string {
	path := filepath.Join(folder, name)
	given, err := os.Stat(s.ProfilePath)
	if old, statErr := os.Stat(path); name == profileFile && err == nil && statErr == nil && os.SameFile(given, old) {
		return filepath.Join(folder, "drive.new.profile")
	}
	return path
}

func (s *Suites) hasSeeds() bool { return s.Seeds > 0 || s.Duration > 0 }

func (s *Suites) hasRuns() bool { return !s.SkipConformance || len(s.Scenarios) > 0 || s.hasSeeds() }

// artifactName is what traces and scenarios call the Artifact.
const artifactName = "foreign"

// seedOptions are those of a seed on a drive with the given profile, which may be nil.
func (s *Suites) seedOptions(profile *scenario.Profile) sim.Options {
	options := sim.Options{Spec: s.Spec, Profile: profile, Driver: s.Driver, Workload: s.Workload}
	if s.Artifact != nil {
		options.Driver, options.Drivers = artifactName, map[string]driver.Factory{artifactName: s.Artifact.New}
	}
	return options
}

// suit reports what keeps the seeds from running on a drive with the given profile.
func (s *Suites) suit(profile *scenario.Profile) error {
	if !s.hasSeeds() && (s.Driver != "" || s.Artifact != nil || s.Workload != nil) {
		return errors.New("a driver and a workload are for seeds, and no seed is to run")
	}
	options := s.seedOptions(profile)
	return options.Validate()
}

// Config is one use of a drive.
type Config struct {
	Target
	Suites
	// Cut takes the drive's power away, and returns when it is back.
	Cut func(context.Context) error `json:"-"`
	// OutDir gets the traces, the scenarios of failures and the profile. With none, nothing is saved.
	OutDir string
	// OnProgress is told what is being done.
	OnProgress func(string) `json:"-"`

	// clock is the system's if nil. Every timeout is by it.
	clock device.Clock
	// killedByRig says that the power cut to be verified was the rig's, which saw the drive's cache go with it.
	killedByRig bool
	// harmless says that nobody's data is at stake: the drive is only read, or is the rig's own.
	harmless bool
	// writesOnly marks the write phase of a power cut, when it runs alone.
	writesOnly bool
}

// UnavailableError says that the machine lacks something, or that the drive stopped
// working. Other errors of this package are refusals, or bad input.
type UnavailableError struct{ Cause error }

func (e *UnavailableError) Error() string { return e.Cause.Error() }
func (e *UnavailableError) Unwrap() error { return e.Cause }

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return &UnavailableError{err}
}

// Run runs the suites. If it returns no report, it has written nothing to the
// drive. A report may come with an error, which the report then also tells of.
func Run(ctx context.Context, config Config) (*Report, error) {
	if config.PowerCuts > 0 && config.Cut == nil {
		return nil, errors.New("power cuts need a command that cuts the power")
	}
	if config.PowerCuts > 0 && config.OutDir == "" {
		return nil, errors.New("power cuts need an output folder for their records")
	}
	if err := config.rehearse(); err != nil {
		return nil, err
	}
	return use(ctx, config, (*bench).runAll)
}

func (b *bench) runAll() error {
	if err := b.runSuites(); err != nil {
		return err
	}
	if err := b.runPowerCuts(); err != nil {
		return err
	}
	if b.goesOn() && b.report.hasTested() {
		b.doubtIdleSuites()
	}
	return nil
}

// doubtIdleSuites keeps one suite's pass from covering for another that was asked for and tried nothing.
func (b *bench) doubtIdleSuites() {
	if len(b.Scenarios) > 0 && b.scenarioCommands == 0 {
		b.report.doubt("no command of any scenario reached the drive")
	}
	if unexercised := b.seedCoverage.Unexercised(new(b.seedOptions(nil))); b.hasSeeds() && unexercised != "" {
		b.report.doubt("in the seeds, %s", unexercised)
	}
}

// rehearse finds bad input before any drive is touched.
func (s *Suites) rehearse() error {
	var simulator sim.Simulator
	for _, script := range s.Scenarios {
		if _, err := simulator.Run(script, sim.Options{Spec: s.Spec}); err != nil {
			return err
		}
	}
	return s.suit(nil)
}

// use opens the drive, does the work between two looks at its logs, and gives it back.
func use(ctx context.Context, config Config, work func(*bench) error) (*Report, error) {
	config.Namespace, config.CapBytes = cmp.Or(config.Namespace, 1), cmp.Or(config.CapBytes, DefaultCapBytes)
	b := newBench(ctx, config)
	started := b.clock.Now()
	// Even a panic must give the controller back to its driver.
	defer b.connection.close()
	if err := b.open(); err != nil {
		return nil, errors.Join(err, b.connection.close())
	}
	// A caller that brings its own Bus has no device to mistake.
	if !config.harmless && config.Bus == nil {
		b.announce()
	}
	err := work(b)
	err = errors.Join(err, b.finish(), b.connection.close())
	if err != nil {
		b.report.doubt("%v", err)
	}
	if b.meter.Capped {
		b.report.doubt("the cap of %d bytes written ended it early", b.meter.CapBytes)
	}
	if ctx.Err() != nil {
		b.report.doubt("it was interrupted")
	}
	b.report.Elapsed = b.clock.Now() - started
	b.report.judge()
	return b.report, unavailable(err)
}

func (c *Config) progress(format string, args ...any) {
	if c.OnProgress != nil {
		c.OnProgress(fmt.Sprintf(format, args...))
	}
}
