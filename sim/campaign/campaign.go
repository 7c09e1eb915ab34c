// Package campaign runs many seeds or scenarios, and sums up what they found.
package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/trace"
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
	// HangAfter is how long one run may take by the wall clock. Zero means a minute.
	HangAfter time.Duration
	// OnProgress is told now and then how many runs are done.
	OnProgress func(runs uint64)
	// OnResume is told how many runs a checkpoint holds. OnResult is not shown those.
	OnResume func(runs uint64)
	// OnNote is told what a user should know that is no part of the result.
	OnNote func(string)
	// OnResult is shown each run, one at a time and in no fixed order. The result is good until it returns.
	OnResult func(seed uint64, result *sim.Result)
}

// Shard is one of Count equal parts of a range of seeds: every Count-th, from the
// Index-th. Index counts from 1. The zero Shard is the whole.
type Shard struct{ Index, Count uint64 }

// MaxJobs bounds Config.Jobs.
const MaxJobs = 1024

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

func (c *Config) validate() error {
	switch {
	case c.Duration < 0 || c.Seeds == 0 && c.Duration == 0:
		return errors.New("a campaign needs a count of seeds or a duration, above zero")
	case c.Seeds > 0 && c.Seeds-1 > math.MaxUint64-c.FirstSeed:
		return fmt.Errorf("%d seeds from %d go past the last seed", c.Seeds, c.FirstSeed)
	case c.Shard != Shard{} && (c.Shard.Index < 1 || c.Shard.Index > c.Shard.Count):
		return fmt.Errorf("there is no shard %d of %d: shards count from 1", c.Shard.Index, c.Shard.Count)
	case c.Jobs < 0 || c.Jobs > MaxJobs:
		return fmt.Errorf("jobs must be from 1 to %d", MaxJobs)
	}
	return c.Sim.Validate()
}

// Run runs the seeds. It goes on past a failure. If the context ends first, the
// summary is of the runs so far, and is not a pass. With an error from writing a
// scenario or a checkpoint the summary is still whole.
func Run(ctx context.Context, config Config) (*Summary, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.HangAfter = cmp.Or(config.HangAfter, time.Minute)
	c := &campaign{config: config, started: time.Now(), tally: tally{findings: findings{}, workload: config.Sim.Workload.NewCoverage()}}
	unlock, err := claimCheckpoint(config.Checkpoint)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := c.prepare(); err != nil {
		return nil, err
	}
	workers := make([]worker, cmp.Or(config.Jobs, runtime.GOMAXPROCS(0)))
	finished := make(chan struct{}, len(workers))
	for i := range workers {
		go func() {
			c.work(&workers[i])
			finished <- struct{}{}
		}()
	}
	hung, abandoned := c.supervise(ctx, workers, finished)
	c.lastCheckpoint()

	c.lock.Lock()
	defer c.lock.Unlock()
	if c.err != nil {
		return nil, c.err
	}
	summary := c.tally.summary()
	summary.FirstSeed, summary.Shard = config.FirstSeed, config.Shard
	summary.Inconclusive = append(summary.Inconclusive, abandoned...)
	if config.Seeds > 0 && config.Runs() == 0 {
		summary.Inconclusive = append(summary.Inconclusive, "the shard holds none of the seeds")
	}
	summary.Elapsed = time.Since(c.started)
	summary.Failures = append(c.tally.findings.explain(ctx, &config), hung...)
	// An interruption also leaves failures unshrunk.
	summary.Interrupted = ctx.Err() != nil && (config.Seeds == 0 || summary.Runs < config.Runs() || len(summary.Failures) > 0)
	summary.judge(&config.Sim)
	if config.Shard != (Shard{}) {
		summary.Part = &Part{state: c.state(shardFormat, summary.Failures)}
		summary.Part.state.Interrupted = summary.Interrupted
	}
	return summary, errors.Join(save(summary.Failures, config.OutDir), c.saving.err)
}

func (c *campaign) prepare() (err error) {
	if c.config.Shard != (Shard{}) || c.config.Checkpoint != "" {
		if c.identity, err = c.config.identity(); err != nil {
			return err
		}
	}
	err = c.resume()
	c.timeUp.Store(c.config.Duration > 0 && c.before.runs() > 0 && time.Since(c.started) >= c.config.Duration)
	return err
}

type campaign struct {
	config   Config
	identity identity
	// started is earlier by the time that was spent before resuming, and before is what was done in it.
	started time.Time
	before  progress
	saving  checkpointer
	// next counts the runs that this sitting has begun.
	next            atomic.Uint64
	closing, timeUp atomic.Bool

	lock     sync.Mutex
	progress progress
	tally    tally
	err      error
}

// worker is what the supervisor can see of one goroutine.
type worker struct {
	seed atomic.Uint64
	// beats is odd while a run is under way.
	beats atomic.Uint64
}

// goesOn fills a checkpoint's gaps even when the time is up, so that the seeds run are one range.
func (c *campaign) goesOn() bool {
	return !c.closing.Load() && (!c.timeUp.Load() || c.next.Load() < uint64(len(c.before.Gaps)))
}

// renewEvery is how many runs one simulator does. Each of its many buffers keeps the
// size of its largest use, so that together they would go on growing, ever more slowly.
const renewEvery = 1000

func (c *campaign) work(w *worker) {
	var simulator sim.Simulator
	for runs := 1; c.goesOn(); runs++ {
		if runs%renewEvery == 0 {
			simulator = sim.Simulator{}
		}
		place := c.before.missing(c.next.Add(1) - 1)
		seed, ok := c.config.seed(place)
		if !ok {
			return
		}
		w.seed.Store(seed)
		w.beats.Add(1)
		result, err := survive(&simulator, func() (*sim.Result, error) { return runSeed(&simulator, seed, c.config.Sim) })
		w.beats.Add(1)

		c.lock.Lock()
		if err != nil {
			c.err = fmt.Errorf("seed %d: %w", seed, err)
			c.closing.Store(true)
		} else {
			c.progress.add(place)
			c.tally.addSeed(seed, result)
			c.tally.workload.Add(c.config.FirstSeed, seed, result.Played)
			if c.config.OnResult != nil {
				c.config.OnResult(seed, result)
			}
		}
		c.lock.Unlock()
	}
}

// One seed in so many is run twice, to show that runs are deterministic. A caller's driver is under more suspicion.
const repeatEvery, repeatForeignEvery = 128, 16

const notDeterministic = "a driver or the simulator is not deterministic"

func runSeed(simulator *sim.Simulator, seed uint64, options sim.Options) (*sim.Result, error) {
	repeats := seed%repeatEvery == 0 || seed%repeatForeignEvery == 0 && options.Drivers[options.Driver] != nil
	result, err := simulator.RunSeed(seed, options)
	// A failure may not come twice, and is repeated when it is explained.
	if err != nil || !repeats || result.Verdict == sim.Violation {
		return result, err
	}
	digest := result.Digest
	result, err = simulator.RunSeed(seed, options)
	if err == nil && result.Digest != digest {
		result.Nondeterministic = true
		result.Inconclusive = append(result.Inconclusive, "it gave two different traces, so "+notDeterministic)
		if result.Verdict == sim.Pass {
			result.Verdict = sim.Inconclusive
		}
	}
	return result, err
}

// survive makes a panic that the run itself did not catch, as in a check, cost that run alone.
func survive(simulator *sim.Simulator, run func() (*sim.Result, error)) (result *sim.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			*simulator = sim.Simulator{}
			result = &sim.Result{
				Verdict: sim.Inconclusive, Inconclusive: []string{fmt.Sprintf("the simulator panicked: %v", cause)},
				Trace: new(trace.Trace), Coverage: new(sim.Coverage),
			}
		}
	}()
	return run()
}
