package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/regen"
)

func newRegenCommand() *cobra.Command {
	var blueprint blueprintFlags
	var config regen.Config
	cmd := newCommand("regen --generator CMD", "Have a code generator write a driver from the blueprint, and fix it until it passes the gate", cobra.NoArgs, func(cmd *cobra.Command, _ []string) (err error) {
		if config.Blueprint, config.OutDir, err = blueprint.load(cmd); err != nil {
			return err
		}
		config.Artifact, config.OnStep = artifactOptions(), notifier(cmd)
		ctx, stop := catchHangUp(cmd)
		defer stop()
		result, err := regen.Run(ctx, config)
		if result == nil {
			return err
		}
		status := verdictStatuses[result.Verdict]
		if err != nil && status == exitInconclusive && !errors.Is(err, confine.ErrUnavailable) {
			status = exitUsage
		}
		return exitWith(status, errors.Join(err, printEither(cmd, bind(regen.Text, result), bind(regen.JSON, result))))
	})
	cmd.Long = cmd.Short + `.

CMD is a line for /bin/sh. It runs in the current folder, with your rights, and is not confined.
It finds the blueprint in $DOORBELL_BLUEPRINT and as one text on stdin, and why its last driver
failed in $DOORBELL_FEEDBACK. It writes the driver into $DOORBELL_DRIVER.`
	blueprint.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&config.Generator, "generator", "", "the shell command `CMD` that writes a driver")
	flags.IntVar(&config.Rounds, "rounds", regen.DefaultRounds, "run the generator at most `N` times")
	flags.DurationVar(&config.Timeout, "timeout", regen.DefaultTimeout, "stop each run of the generator after `D`")
	flags.Uint64Var(&config.Seeds, "seeds", gate.DefaultSeeds, "run `K` seeds with faults in each gate")
	flags.IntVar(&config.Jobs, "jobs", 0, jobsUsage)
	requireAboveZero(cmd, "rounds", "timeout", "seeds")
	_ = cmd.MarkFlagRequired("generator") // It fails only for a flag that does not exist.
	return withJSONFlag(cmd)
}

// catchHangUp has a closed terminal, but not under nohup, end the context as every Ctrl-C does, so that
// the generator is always stopped. SIGPIPE is no interrupt: it comes when a generator does not read its input.
func catchHangUp(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(cmd.Context(), signals...)
}
