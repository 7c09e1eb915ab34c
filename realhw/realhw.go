// Package realhw runs the simulator's scenarios and seeds on a real NVMe
// controller, through the same mediator, adapter, adversaries and checks.
//
// It destroys the data in its window of the drive. Everything that it sends goes
// through a fence that refuses any command outside that window:
//
//	drivers → mediator → adapter → shim → fence → VFIO → controller
//
// [List] shows the machine's controllers. [Run] tests one of them, and [RunInRig] does
// the same on QEMU's emulated controller, with no drive and no root. [WriteUntilCut] and
// [VerifyAfterCut] are the two phases of a power cut that takes the machine down too.
// [Serve] exports a drive over NBD. Print a [Report] with [WriteText], [WriteJSON], [WriteJUnit] or [WriteHTML].
//
// # For maintainers
//
// This package orders the work, and holds every rule that turns a finding into a
// verdict. The packages under internal do the work, and return facts:
//
//	drive     opens one drive safely: consent, window, guard blocks, logs
//	suite     fits and runs devicetest, scenarios and seeds on it
//	powercut  writes until the power goes, and verifies afterwards
//	rigjob    carries a job into QEMU, and its report out
//
// The report's types are declared here, so that users can read their documentation. A few
// have a twin with the same fields in an internal package, and a conversion keeps the two in step.
//
// Most tests run on a fake drive that is built on the model. Those named TestRig run in QEMU,
// and most of them only with DOORBELL_LONG=1. TestRigRunsTheCorpusAndSeeds also compares QEMU's
// own trace with the commit log, which shows that no rejected proposal reached the controller.
// The refusals that need a real kernel are tested in cmd/doorbell.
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
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/tracedir"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/realhw/internal/drive"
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

// MinWindowBlocks is the smallest window: 4,096 blocks, guard blocks included.
const MinWindowBlocks = drive.MinWindowBlocks

// DefaultCapBytes keeps a forgotten run from wearing a drive out.
const DefaultCapBytes = 64 << 30

// Suites says what to run.
type Suites struct {
	// SkipConformance leaves out devicetest and the timing of commands.
	SkipConformance bool
	// StatusCases adds the seven cases of devicetest that send an illegal command. None
	// of them writes, but each may add an entry to the drive's permanent error log.
	StatusCases bool
	// Cases names the only cases of devicetest to run, which may be among those seven. Commands are then not timed.
	Cases     []string
	Scenarios []*scenario.Scenario `json:"-"`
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
	// DistrustFUA makes the mediator flush instead of relying on the FUA bit.
	DistrustFUA bool
	// NoWriteZeroes and NoDiscard keep those commands from the drive, as if it lacked them.
	NoWriteZeroes, NoDiscard bool
	// ProfilePath is the file that the quirks are from, if any. A run never replaces it: where
	// that is the file drive.profile of the output folder, the new one is drive.new.profile.
	ProfilePath string `json:"-"`
	// AllTraces saves the traces of seeds that pass too. Those of scenarios and of the first seed are always saved.
	AllTraces bool
	// PowerCuts is how many times to write, cut the power and verify.
	PowerCuts int
}

// TakeQuirks copies DistrustFUA, NoWriteZeroes and NoDiscard from a profile, which may be nil.
func (s *Suites) TakeQuirks(profile *scenario.Profile) {
	if profile != nil {
		s.DistrustFUA, s.NoWriteZeroes, s.NoDiscard = profile.DistrustFUA, profile.NoWriteZeroes, profile.NoDiscard
	}
}

func (s *Suites) hiddenCommands() (hidden nvme.OptionalCommands) {
	if s.NoWriteZeroes {
		hidden |= nvme.HasWriteZeroes
	}
	if s.NoDiscard {
		hidden |= nvme.HasDatasetManagement
	}
	return hidden
}

// outputPath joins a folder and a name, but never returns the profile that the run was given.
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

// validateSeeds reports what keeps the seeds from running on a drive with the given profile.
func (s *Suites) validateSeeds(profile *scenario.Profile) error {
	if !s.hasSeeds() && (s.Driver != "" || s.Artifact != nil || s.Workload != nil) {
		return errors.New("a driver and a workload are for seeds, and no seed is to run")
	}
	options := s.seedOptions(profile)
	return options.Validate()
}

// Config says which drive to test, and how.
type Config struct {
	Target
	Suites
	// Cut takes the drive's power away, and returns when it is back.
	Cut func(context.Context) error `json:"-"`
	// OutDir gets the traces and their index, the scenarios of failures and the profile. With none, nothing is saved.
	OutDir string
	// OnProgress, if set, gets a line of text as each stage begins.
	OnProgress func(string) `json:"-"`

	// clock measures every timeout. Nil means the system's.
	clock device.Clock
	// onResult, if set, gets the report so far after each part of the suites.
	onResult func(*Report) error
	// cutsBefore counts the power cuts of earlier processes, so that messages number them as the report does.
	cutsBefore int
	// noWarning leaves out the warning that data is about to be destroyed: the drive is only read, or is the rig's own.
	noWarning bool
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

// Run runs the suites. If it returns no report, it has written nothing to the drive.
// A report may come with an error, which is then also among the report's inconclusive reasons.
func Run(ctx context.Context, config Config) (*Report, error) {
	if config.PowerCuts > 0 && config.Cut == nil {
		return nil, errors.New("power cuts need a command that cuts the power; give it with --cut")
	}
	if config.PowerCuts > 0 && config.OutDir == "" {
		return nil, errors.New("power cuts need an output folder for their records; give it with --out")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	var traces *tracedir.Run
	report, err := withTester(ctx, config, func(t *tester) (err error) {
		if traces, err = tracedir.Begin(config.OutDir); err != nil {
			return err
		}
		return t.runAll()
	})
	if report != nil {
		err = cmp.Or(err, unavailable(report.endIndex(traces)))
	}
	return report, err
}

// validate finds bad input before any drive is touched, by running each scenario on the model.
func (s *Suites) validate() error {
	if s.SkipConformance && (s.StatusCases || len(s.Cases) > 0) {
		return errors.New("cases of devicetest are asked for, and devicetest is not to run")
	}
	if err := devicetest.ValidateCases(s.Cases); err != nil {
		return err
	}
	var simulator sim.Simulator
	for _, script := range s.Scenarios {
		if _, err := simulator.Run(script, sim.Options{Spec: s.Spec}); err != nil {
			return err
		}
	}
	return s.validateSeeds(nil)
}

func (c *Config) progress(format string, args ...any) {
	if c.OnProgress != nil {
		c.OnProgress(fmt.Sprintf(format, args...))
	}
}
