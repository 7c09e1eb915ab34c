package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
)

const (
	defaultSeeds = 3000
	// defaultRequests is about what the default seeds make. With --requests, the default is enough seeds for as many.
	defaultRequests = 100_000
	// With a workload the default is to play all of it, and a short one this often.
	leastWorkloadSeeds = 300

	outUsage = "write a scenario and a web page for each violation into `DIR`"
)

type runFlags struct {
	simFlags
	config   campaign.Config
	shard    string
	requests int
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := newCommand("run", "Simulate the mediator under hostile drivers, device faults and crashes", cobra.NoArgs, f.run)
	cmd.Long = cmd.Short + `.

Each seed gives one run: a device, client requests, hostile moves by the drivers, faults and crashes.
The same seed always gives the same run. Every run is checked, and each kind of violation is saved
as a short scenario file that doorbell replay runs again.`
	flags := cmd.Flags()
	flags.Uint64Var(&f.config.FirstSeed, "seed", 1, "start at the seed `N`")
	flags.Uint64Var(&f.config.Seeds, "seeds", defaultSeeds, "run `K` seeds, N to N+K-1")
	flags.DurationVar(&f.config.Duration, "duration", 0, "run seeds for the time `D`, such as 10m, instead of a count")
	flags.IntVar(&f.requests, "requests", 0, "make `R` requests in each run; without --seeds, run only enough seeds for 100,000 requests")
	flags.StringVar(&f.spec, "spec", "", specUsage)
	flags.StringVar(&f.profile, "profile", "", "simulate the drive whose profile is in `FILE`")
	flags.StringVar(&f.driver, "driver", "", driverUsage)
	flags.StringVar(&f.workload, "workload", "", workloadUsage)
	flags.StringVar(&f.config.Sim.Lie, "lie", "", "have the device break its promises in the way `NAME`, to see that the checks notice: "+strings.Join(sim.Lies(), ", "))
	flags.IntVar(&f.config.Jobs, "jobs", 0, jobsUsage)
	flags.StringVar(&f.shard, "shard", "", "run only part `I/N` of the seeds, counting from 1; doorbell merge joins the parts")
	flags.StringVar(&f.config.Checkpoint, "checkpoint", "", "save progress in `FILE`, and resume from it if it exists")
	flags.StringVar(&f.config.OutDir, "out", "doorbell-out", outUsage)
	requireAboveZero(cmd, "seeds", "duration", "requests", "jobs")
	cmd.MarkFlagsMutuallyExclusive("seeds", "duration")
	cmd.MarkFlagsMutuallyExclusive("requests", "workload")
	return withSummaryFlags(cmd)
}

func (f *runFlags) run(cmd *cobra.Command, _ []string) (err error) {
	config := f.config
	if config.Shard, err = parseShard(f.shard); err != nil {
		return err
	}
	if config.Sim, err = f.load(); err != nil {
		return err
	}
	config.Sim.Lie, config.Sim.Shape.Requests = f.config.Sim.Lie, f.requests
	switch {
	case cmd.Flags().Changed("seeds"):
	case config.Duration > 0:
		config.Seeds = 0
	case config.Sim.Workload != nil:
		config.Seeds = max(config.Sim.Workload.Stretches(), leastWorkloadSeeds)
	case f.requests > 0:
		config.Seeds = uint64(min(1+(defaultRequests-1)/f.requests, defaultSeeds))
	}
	if err := f.loadDriver(cmd, &config.Sim); err != nil {
		return err
	}
	if f.driverFile != nil {
		config.DriverSHA256 = f.driverFile.SHA256
	}
	defer f.close()
	if f.requests == 0 { // a long run has enough live memory to be collected rarely, and its peak matters more
		defer collectLessOften()()
	}
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	update, done := showProgress(cmd.ErrOrStderr(), config.Runs())
	config.OnProgress, config.OnNote = update, notifier(cmd)
	config.OnResume = func(runs uint64) { config.OnNote("resuming after " + words.Plural(runs, "run")) }
	summary, err := campaign.Run(ctx, config)
	done()
	return finishCampaign(cmd, summary, err)
}

// collectLessOften leaves about 50 MB between garbage collections. A campaign has only a few megabytes live, so it
// would collect every few runs. The ballast counts as live, but is never touched and so takes no memory. With a
// large ballast and a small percentage, a rare huge run does not double the heap, as it would with a higher GOGC.
func collectLessOften() (undo func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ballast, percent := make([]byte, 256<<20), debug.SetGCPercent(20)
	preferHugePages() // afterwards, or the ballast would be put there and cleared
	return func() {
		debug.SetGCPercent(percent)
		runtime.KeepAlive(ballast)
	}
}

func parseShard(text string) (campaign.Shard, error) {
	left, right, _ := strings.Cut(text, "/")
	index, indexErr := parseWhole(left, 32)
	count, countErr := parseWhole(right, 32)
	if text != "" && (indexErr != nil || countErr != nil || index < 1 || index > count) {
		return campaign.Shard{}, fmt.Errorf("--shard is %q: want I/N with I from 1 to N, such as 1/4", text)
	}
	return campaign.Shard{Index: index, Count: count}, nil
}

func newMergeCommand() *cobra.Command {
	var config campaign.MergeConfig
	cmd := newCommand("merge FILE...", "Join the JSON results of run --shard into one report", cobra.MinimumNArgs(1), func(cmd *cobra.Command, paths []string) error {
		var parts []*campaign.Part
		for _, path := range paths {
			more, err := campaign.ReadParts(path)
			if err != nil {
				return err
			}
			parts = append(parts, more...)
		}
		summary, err := campaign.Merge(parts, config)
		return finishCampaign(cmd, summary, err)
	})
	cmd.Flags().StringVar(&config.OutDir, "out", "doorbell-out", outUsage)
	return withSummaryFlags(cmd)
}
