package gate

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/internal/release"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/workload"
)

// resultVersion changes only if a key changes its meaning. Keys may be added.
const resultVersion = 1

// Result is what the gate found. Its JSON is the stored form, and holds no wall-clock time.
type Result struct {
	Format  string      `json:"format"`
	Version int         `json:"version"`
	Verdict sim.Verdict `json:"verdict"`

	Artifact Artifact `json:"artifact"`
	Settings Settings `json:"settings"`

	Stages   []Stage `json:"stages"`
	Runs     uint64  `json:"runs"`
	Requests uint64  `json:"requests"`
	Commands uint64  `json:"commands"`
	// Digest is of the traces of all the runs that were counted.
	Digest     string            `json:"digest"`
	Rejections map[string]uint64 `json:"rejections"`
	Reached    Reached           `json:"reached"`
	// Hunt is nil unless that stage ran, which it does not for a Go value.
	Hunt *Hunt `json:"hunt,omitempty"`
	// Workload says how much of one the campaign with faults has played.
	Workload *workload.Coverage `json:"workload,omitempty"`

	// Measures is nil unless the driver got through the stage that takes them.
	Measures *Measures `json:"measures"`
	// Baseline holds the measures that these were compared with, if any.
	Baseline *Measures `json:"baseline,omitempty"`
	// Speed is nil unless the driver got through the stage that measures it.
	Speed *Speed `json:"speed,omitempty"`

	Failures []Failure `json:"violations"`
	// Inconclusive says what could not be run or checked.
	Inconclusive []string `json:"inconclusive"`
	// Nondeterministic says that the same events got different answers. Such a driver never passes.
	Nondeterministic bool `json:"nondeterministic"`
	Interrupted      bool `json:"interrupted"`

	Elapsed time.Duration `json:"-"`
}

const resultFormat = "doorbell-gate"

// Artifact is the driver that was gated. A Go value has no path and no hash.
type Artifact struct {
	Path   string `json:"path"`
	Kind   string `json:"kind"`
	SHA256 string `json:"sha256"`
}

// Settings are all that a result depends on, besides the driver. What was not given has no hash.
type Settings struct {
	Doorbell       string `json:"doorbell"`
	SpecSHA256     string `json:"spec_sha256"`
	ProfileSHA256  string `json:"profile_sha256"`
	WorkloadSHA256 string `json:"workload_sha256"`
	FirstSeed      uint64 `json:"first_seed"`
	Seeds          uint64 `json:"seeds"`
	Soak           uint64 `json:"soak,omitzero"`
}

// Stage is one part of the gate. Runs falls short of Planned when the gate stopped early.
type Stage struct {
	Name    string `json:"name"`
	Planned uint64 `json:"planned"`
	Runs    uint64 `json:"runs"`
	Failed  uint64 `json:"failed"`
}

// Reached says how far the driver's accepted commands went into what is rare.
type Reached struct {
	HighLBAs     uint64 `json:"commands_past_32_bits"`
	ChainedLists uint64 `json:"chained_lists"`
	// LongestLife is the most commands from one instance of the driver.
	LongestLife uint64 `json:"most_commands_of_one_instance"`
	// MostRequests is the most that one instance was given, and MostPending the most that were pending at once.
	MostRequests uint64 `json:"most_requests_of_one_instance,omitzero"`
	MostPending  uint64 `json:"most_pending,omitzero"`
	// LatestClock is the latest time of a command.
	LatestClock time.Duration `json:"latest_clock_ns,omitzero"`
	// Joins counts the accepted commands that served several requests, and MostMembers the most that one did.
	Joins       uint64 `json:"joins,omitzero"`
	MostMembers uint64 `json:"most_members,omitzero"`
}

func newResult(subject Artifact, config *Config) *Result {
	r := &Result{
		Format: resultFormat, Version: resultVersion, Artifact: subject, Settings: config.settings(),
		Stages: []Stage{}, Rejections: map[string]uint64{}, Failures: []Failure{}, Inconclusive: []string{},
	}
	if !config.SpeedOnly { // which runs no seed
		r.Workload = config.Workload.NewCoverage()
	}
	for _, reason := range driver.Rejections() {
		r.Rejections[reason.String()] = 0
	}
	return r
}

func (c *Config) settings() Settings {
	s := Settings{Doorbell: release.OwnVersion(), SpecSHA256: hashOf(c.Spec.Source())}
	if len(c.Scenarios) > 0 {
		return s
	}
	if !c.SpeedOnly {
		s.FirstSeed, s.Seeds, s.Soak = c.FirstSeed, c.Seeds, c.Soak
	}
	if c.Workload != nil {
		s.WorkloadSHA256 = c.Workload.SHA256()
	}
	if c.Profile != nil {
		bare := *c.Profile
		bare.Comment = ""
		s.ProfileSHA256 = hashOf(bare.String())
	}
	return s
}

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (r *Result) setVerdict() {
	if r.Interrupted {
		r.Inconclusive = append(r.Inconclusive, "it was interrupted")
	} else if r.Commands == 0 && len(r.Failures) == 0 {
		r.Inconclusive = append(r.Inconclusive, "no command of the driver's reached the device, so nothing was exercised")
	}
	r.Verdict = sim.VerdictOf(len(r.Failures), len(r.Inconclusive))
}

// saveScenarios gives each failure that has a scenario its file, and the command that runs it again.
func (r *Result) saveScenarios(dir string) error {
	for i := range r.Failures {
		f := &r.Failures[i]
		path, err := minimize.Save(dir, "gate-"+string(f.Check), f.Scenario)
		if f.Path = path; err != nil {
			return err
		} else if path == "" {
			continue // there is no folder, or the failure is of a kind that has no scenario
		}
		if f.Nondeterministic && len(f.Scenario.Recorded) > 0 {
			f.Replay = "doorbell replay --trace " + words.ShellWord(path)
		} else if r.Artifact.Path != "" {
			f.Replay = fmt.Sprintf("doorbell gate %s --scenario %s", words.ShellWord(r.Artifact.Path), words.ShellWord(path))
		}
	}
	return nil
}
