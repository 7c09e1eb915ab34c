// Package campaign runs many seeds or scenarios, and sums up what they found.
//
// [Run] runs a range of seeds, and gives each kind of failure a short scenario. [Replay] runs scenarios,
// and [Recheck] checks saved traces. All return a [Summary], which package report prints.
//
// A summary is a sum over runs that does not depend on their order: counts are added, the digest is a
// sum of hashes, and of each kind of failure the lowest seed is kept. So the number of jobs changes no
// result, a campaign can be resumed from a checkpoint, and [Merge] can join shards from many machines.
package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/doorbell/doorbell/internal/parallel"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
)

// Config says which seeds to run, and how.
type Config struct {
	Sim sim.Options
	// FirstSeed and Seeds are the range of seeds. With a Duration, Seeds may be zero: no end but that.
	FirstSeed, Seeds uint64
	Duration         time.Duration
	Shard            Shard
	// Jobs is how many runs go at once. Zero means one for each core. It changes no result.
	Jobs int
	// OutDir is where the scenario of each failure is written. With none, they are only returned.
	OutDir string
	// Checkpoint is a file that the campaign keeps its progress in, and resumes from if it exists.
	Checkpoint string
	// DriverSHA256 is the hash of a driver from a file, so that another build of it
	// can neither resume this campaign nor be merged with it.
	DriverSHA256 string
	// HangAfter is how long one run may take by the wall clock. Zero means a minute,
	// and another for every 10,000 requests that the options' Shape asks of a run.
	HangAfter time.Duration
	// OnProgress is told now and then how many runs are done.
	OnProgress func(runs uint64)
	// OnResume is told how many runs a checkpoint holds. OnResult is not shown those.
	OnResume func(runs uint64)
	// OnNote is told what a user should know that is no part of the result.
	OnNote func(string)
	// OnResult is shown each run, one at a time and in no fixed order. The result is good until it returns.
	// Without it, long runs that pass keep no trace, and so take no more memory than short ones.
	OnResult func(seed uint64, result *sim.Result)
}

// Shard is one of Count equal parts of a range of seeds: every Count-th, from the
// Index-th. Index counts from 1. The zero Shard is the whole.
type Shard struct{ Index, Count uint64 }

// MaxJobs bounds Config.Jobs.
const MaxJobs = parallel.MaxJobs

// Runs returns how many seeds the campaign has, or zero if only time ends it.
func (c *Config) Runs() uint64 {
	index, count := max(c.Shard.Index, 1), max(c.Shard.Count, 1)
	if c.Seeds < index {
		return 0
	}
	return (c.Seeds-index)/count + 1
}

// seed returns the campaign's i-th seed, if it has one.
func (c *Config) seed(i uint64) (uint64, bool) {
	index, count := max(c.Shard.Index, 1), max(c.Shard.Count, 1)
	room := math.MaxUint64 - c.FirstSeed
	if c.Seeds > 0 && i >= c.Runs() || index-1 > room || i > (room-(index-1))/count {
		return 0, false
	}
	return c.FirstSeed + index - 1 + i*count, true
}

// prepare refuses what could not be run, and fills in the defaults.
func (c *Config) prepare() (err error) {
	switch {
	case c.Duration < 0 || c.Seeds == 0 && c.Duration == 0:
		return errors.New("a campaign needs a count of seeds or a duration, above zero")
	case c.Seeds > 0 && c.Seeds-1 > math.MaxUint64-c.FirstSeed:
		return fmt.Errorf("%d seeds from %d go past the last seed", c.Seeds, c.FirstSeed)
	case c.Shard != Shard{} && (c.Shard.Index < 1 || c.Shard.Index > c.Shard.Count):
		return fmt.Errorf("there is no shard %d of %d: shards count from 1", c.Shard.Index, c.Shard.Count)
	}
	c.HangAfter = cmp.Or(c.HangAfter, time.Minute+time.Duration(c.Sim.Shape.Requests/10_000)*time.Minute)
	c.Sim.DiscardTrace = c.Sim.DiscardTrace || c.OnResult == nil
	c.Jobs, err = parallel.Jobs(c.Jobs)
	return cmp.Or(err, c.Sim.Validate())
}

// Run runs the seeds. It goes on past a failure. If the context ends first, the
// summary is of the runs so far, and is not a pass. With an error from writing a
// scenario or a checkpoint the summary is still whole.
func Run(ctx context.Context, config Config) (*Summary, error) {
	if err := config.prepare(); err != nil {
		return nil, err
	}
	c := &campaign{config: config, started: time.Now(), totals: totals{Workload: config.Sim.Workload.NewCoverage()}}
	unlock, err := claimCheckpoint(config.Checkpoint)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if config.Shard != (Shard{}) || config.Checkpoint != "" {
		if c.identity, err = config.identity(); err != nil {
			return nil, err
		}
	}
	if err := c.resume(); err != nil {
		return nil, err
	}
	hung, abandoned, overran := c.runSeeds(ctx)
	if c.lastCheckpoint(); c.err != nil {
		return nil, c.err
	}
	elapsed := time.Since(c.started)
	for i := range c.totals.findings {
		c.minimize(ctx, &c.totals.findings[i])
	}
	// A run that spins without taking a step is beyond the simulator's step budget, so only its seed can be given.
	for _, i := range hung {
		seed, _ := c.seed(i)
		hang := check.Violation{Check: check.Livelock, Message: fmt.Sprintf("seed %d hangs: its run had not ended after %v", seed, config.HangAfter)}
		c.totals.findings = append(c.totals.findings, seedFinding{minimize.Finding{Violation: hang}, seed, 1})
	}

	summary := c.totals.summary()
	summary.FirstSeed, summary.Shard, summary.Elapsed = config.FirstSeed, config.Shard, elapsed
	// A run that only outlasts an interruption may just be slow, and is no failure.
	for _, i := range abandoned[:min(len(abandoned), maxReasons)] {
		seed, _ := c.seed(i)
		summary.Inconclusive = append(summary.Inconclusive, fmt.Sprintf("seed %d: still running %v after the interruption", seed, parallel.Grace))
	}
	if overran && len(hung) == 0 && (config.Seeds == 0 || summary.Runs < config.Runs()) {
		summary.Inconclusive = append(summary.Inconclusive, fmt.Sprintf("a run took longer than %v, so no more seeds were begun", config.HangAfter))
	}
	if config.Seeds > 0 && config.Runs() == 0 {
		summary.Inconclusive = append(summary.Inconclusive, "the shard holds none of the seeds")
	}
	// An interruption also leaves failures unshrunk.
	summary.Interrupted = ctx.Err() != nil && (config.Seeds == 0 || summary.Runs < config.Runs() || len(summary.Failures) > 0)
	summary.setVerdict(&sim.Options{Driver: config.Sim.Driver, Lie: config.Sim.Lie}, strings.Fields(config.moveNames()))
	if config.Shard != (Shard{}) {
		summary.Part = &Part{state: c.state(shardFormat)}
		summary.Part.state.Interrupted = summary.Interrupted
	}
	return summary, errors.Join(summary.saveScenarios(config.OutDir), c.saving.err)
}

// campaign is one call of [Run].
type campaign struct {
	config   Config
	identity identity
	// started is earlier by the time that was spent before resuming, and before is what was done in that time.
	started time.Time
	before  progress

	// lock is shared by the workers' deliveries and the saving of checkpoints.
	lock     sync.Mutex
	progress progress
	totals   totals
	err      error

	saving checkpointer
}

// seed returns the i-th of the seeds that a checkpoint has left to run, if there is one.
func (c *campaign) seed(i uint64) (uint64, bool) { return c.config.seed(c.before.missing(i)) }

// renewEvery is how many runs one simulator does. Each of its many buffers keeps the
// size of its largest use, so that together they would go on growing, ever more slowly.
const renewEvery = 1000

type worker struct {
	minimize.Runner
	runs int
	// These are of its last run.
	seed   uint64
	result *sim.Result
	err    error
}

// runSeeds returns the runs that did not end, in the numbering of [campaign.seed].
func (c *campaign) runSeeds(interrupted context.Context) (hung, abandoned []uint64, overran bool) {
	ctx, stop := context.WithCancel(interrupted)
	defer stop()
	workers := make([]worker, c.config.Jobs)
	pool := parallel.Pool[*worker]{Jobs: len(workers), HangAfter: c.config.HangAfter, OnTick: func() { c.tick(interrupted) }}
	pool.Has = func(i uint64) bool {
		// A checkpoint's gaps are filled even when the time is up, so that the seeds run are one range.
		_, exists := c.seed(i)
		return exists && (c.config.Duration == 0 || time.Since(c.started) < c.config.Duration || i < uint64(len(c.before.Gaps)) || c.before.runs()+i == 0)
	}
	pool.Work = func(number int, i uint64) *worker {
		w := &workers[number]
		w.seed, _ = c.seed(i)
		w.run(c.config.Sim)
		return w
	}
	pool.Deliver = func(i uint64, w *worker) {
		if interrupted.Err() != nil {
			c.lastCheckpoint()
		}
		c.lock.Lock()
		defer c.lock.Unlock()
		if w.err != nil {
			c.err = fmt.Errorf("seed %d: %w", w.seed, w.err)
			stop()
			return
		}
		c.progress.add(c.before.missing(i))
		c.totals.addSeed(w.seed, w.result, &w.Runner)
		c.totals.Workload.Add(c.config.FirstSeed, w.seed, w.result.Played)
		if c.config.OnResult != nil {
			c.config.OnResult(w.seed, w.result)
		}
	}
	hung, abandoned = pool.Run(ctx)
	return hung, abandoned, pool.Overran
}

// tick saves the checkpoint when that is due, and reports progress.
func (c *campaign) tick(ctx context.Context) {
	if ctx.Err() != nil {
		c.lastCheckpoint()
	}
	c.checkpoint(false)
	if c.config.OnProgress != nil {
		c.lock.Lock()
		runs := c.totals.runs
		c.lock.Unlock()
		c.config.OnProgress(runs)
	}
}

// One seed in so many is run twice, to show that runs are deterministic. A user's driver is under more suspicion.
const repeatEvery, repeatUsersEvery = 128, 16

func (w *worker) run(options sim.Options) {
	if w.runs++; w.runs%renewEvery == 0 {
		w.Runner = minimize.Runner{}
	}
	run := w.RunEither
	if w.seed%repeatEvery == 0 || w.seed%repeatUsersEvery == 0 && options.Drivers[options.Driver] != nil {
		run = w.RunTwice
	}
	if w.result, w.err = run(nil, w.seed, options); w.err == nil && w.result.Nondeterministic {
		w.result.Inconclusive = append(w.result.Inconclusive, "it gave two different traces, so "+minimize.NotDeterministic)
		if w.result.Verdict == sim.Pass {
			w.result.Verdict = sim.Inconclusive
		}
	}
}

// minimize gives a finding the scenario to save, or says in its message why there is none.
func (c *campaign) minimize(ctx context.Context, found *seedFinding) {
	m := minimize.Minimizer{Finding: found.Finding, Options: c.config.Sim, CanGoOn: func() bool { return ctx.Err() == nil }}
	var err error
	if m.Script, err = new(sim.Simulator).Scenario(found.seed, m.Options); err == nil {
		err = m.Minimize()
	}
	if err != nil {
		found.Message, found.Nondeterministic = fmt.Sprintf("%s (no scenario: %v)", found.Message, err), m.Nondeterministic
		return
	}
	found.Finding = m.Finding
	found.Script = m.Scenario(fmt.Sprint("seed ", found.seed))
}
