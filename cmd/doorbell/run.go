package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	defaultSeeds = 3000
	// With a workload the default is to play all of it, and a short one this often.
	leastWorkloadSeeds = 300
)

type runFlags struct {
	config                       campaign.Config
	specPath, profilePath, shard string
	workloadPath, driver         string
	output                       summaryFlags
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run seeded simulations of the mediator under attack and faults",
		Args:  withUsage(cobra.NoArgs),
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.Uint64Var(&f.config.FirstSeed, "seed", 1, "the first seed `N`")
	flags.Uint64Var(&f.config.Seeds, "seeds", defaultSeeds, "run `K` seeds, N to N+K-1")
	flags.DurationVar(&f.config.Duration, "duration", 0, "run seeds for the time `D`, such as 10m, instead of a count")
	flags.StringVar(&f.specPath, "spec", "", "enforce the specification in `FILE` instead of the NVMe one")
	flags.StringVar(&f.profilePath, "profile", "", "simulate the drive whose profile is in `FILE`")
	flags.StringVar(&f.driver, "driver", "", driverUsage)
	flags.StringVar(&f.workloadPath, "workload", "", workloadUsage)
	flags.StringVar(&f.config.Sim.Lie, "lie", "", "have the device tell the lie `NAME`: "+strings.Join(sim.Lies(), ", "))
	flags.IntVar(&f.config.Jobs, "jobs", 0, "run `J` seeds at once (default: one for each core)")
	flags.StringVar(&f.shard, "shard", "", "run only part `I/N` of the seeds, counting from 1")
	flags.StringVar(&f.config.Checkpoint, "checkpoint", "", "keep the progress in `FILE`, and resume from it if it exists")
	flags.StringVar(&f.config.OutDir, "out", "doorbell-out", "write the scenario and the page of each violation into `DIR`")
	f.output.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("seeds", "duration")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command) (err error) {
	config := f.config
	if cmd.Flags().Changed("duration") {
		config.Seeds = 0
	}
	if config.Seeds == 0 && config.Duration <= 0 {
		return errors.New("--seeds or --duration must be above zero")
	}
	if cmd.Flags().Changed("jobs") && (config.Jobs < 1 || config.Jobs > campaign.MaxJobs) {
		return fmt.Errorf("--jobs must be from 1 to %d", campaign.MaxJobs)
	}
	if config.Shard, err = parseShard(f.shard); err != nil {
		return err
	}
	if config.Sim.Spec, err = loadSpec(f.specPath); err != nil {
		return err
	}
	if config.Sim.Profile, err = loadProfile(f.profilePath); err != nil {
		return err
	}
	if config.Sim.Workload, err = loadWorkload(f.workloadPath); err != nil {
		return err
	}
	if w := config.Sim.Workload; w != nil && !cmd.Flags().Changed("seeds") && config.Duration == 0 {
		config.Seeds = max(w.Stretches(), leastWorkloadSeeds)
	}
	loaded, err := loadDriver(cmd, f.driver, &config.Sim)
	if err != nil {
		return err
	}
	defer loaded.close()
	config.DriverSHA256 = loaded.sha256()
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	update, done := showProgress(cmd.ErrOrStderr(), config.Runs())
	config.OnProgress = update
	config.OnNote = func(note string) { fmt.Fprintln(cmd.ErrOrStderr(), "doorbell:", note) }
	config.OnResume = func(runs uint64) {
		fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: resuming after %s\n", words.Plural(runs, "run"))
	}
	summary, err := campaign.Run(ctx, config)
	done()
	return f.output.finishCampaign(cmd, summary, err)
}

// loadProfile returns nil for no path.
func loadProfile(path string) (*scenario.Profile, error) {
	if path == "" {
		return nil, nil
	}
	return scenario.ReadProfile(path)
}

func parseShard(text string) (campaign.Shard, error) {
	if text == "" {
		return campaign.Shard{}, nil
	}
	left, right, _ := strings.Cut(text, "/")
	index, indexErr := parseWhole(left, 32)
	count, countErr := parseWhole(right, 32)
	if indexErr != nil || countErr != nil || index < 1 || index > count {
		return campaign.Shard{}, fmt.Errorf("--shard is %q: want I/N with I from 1 to N, such as 1/4", text)
	}
	return campaign.Shard{Index: index, Count: count}, nil
}
