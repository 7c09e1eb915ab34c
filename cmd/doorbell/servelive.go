package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/live"
	"github.com/doorbell/doorbell/realhw"
)

// liveFlags are those of serve that go only with --live.
type liveFlags struct {
	isOn             bool
	config           live.Config
	policy, logLimit string
	set              *pflag.FlagSet
}

func (f *liveFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.isOn, "live", false, "serve data that lasts, in real time, with no simulator and no checks; needs --log, and --image or --device")
	f.set = pflag.NewFlagSet("live", pflag.ContinueOnError)
	f.set.StringVar(&f.config.Image, "image", "", "with --live, serve the raw image `FILE`; --size makes a missing one")
	f.set.StringVar(&f.config.LogDir, "log", "", "with --live, keep the commit log in `DIR`")
	f.set.StringVar(&f.policy, "log-policy", "writes", "with --live, sync the log by `POLICY`: always, intents, writes or never")
	f.set.StringVar(&f.logLimit, "log-size", fmt.Sprint(commitlog.DefaultMaxBytes>>20, "MiB"), "with --live, keep the log within `SIZE`")
	f.set.StringVar(&f.config.Fallback, "fallback", "reference", "with --live, give what the driver does not finish to the driver `NAME|FILE`")
	f.set.DurationVar(&f.config.Patience, "patience", time.Second, "with --live, restart a driver that neglects a request for the time `D`")
	f.set.StringVar(&f.config.IncidentDir, "incidents", "", "with --live, save the scenarios of incidents in `DIR` (default: incidents, in the log's folder)")
	flags.AddFlagSet(f.set)
}

// notLive says why each of these flags does not go with --live.
var notLive = []struct {
	why   string
	names []string
}{
	{"a live server makes no hostile moves", []string{"moves", "odds", "seed"}},
	{"a live server always has a fallback driver, which --fallback chooses", []string{"no-fallback"}},
	{"a live server has no cap on bytes written", []string{"max-written"}},
}

// firstChanged returns the name of one of the set's flags that was given, or "".
func firstChanged(set *pflag.FlagSet) (name string) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && name == "" {
			name = flag.Name
		}
	})
	return name
}

type liveRunner func(context.Context, net.Listener, live.Config) (*live.Counters, error)

func (f *serveFlags) loadLive(cmd *cobra.Command) (run liveRunner, config live.Config, err error) {
	changed := cmd.Flags().Changed
	for _, refusal := range notLive {
		for _, name := range refusal.names {
			if changed(name) {
				return nil, config, fmt.Errorf("--%s does not go with --live: %s", name, refusal.why)
			}
		}
	}
	if config, err = f.loadLiveConfig(changed); err != nil {
		return nil, config, err
	}
	switch driveFlag := firstChanged(f.driveSet); {
	case config.Image == "" && driveFlag == "":
		return nil, config, errors.New("--live needs something to serve; give --image or --device")
	case config.Image != "" && driveFlag != "":
		return nil, config, fmt.Errorf("--%s is for a drive, so it does not go with --image", driveFlag)
	case config.Image != "" && changed("profile"):
		return nil, config, errors.New("--profile gives a drive's quirks, so it does not go with --image")
	}
	options, err := f.load()
	if config.Spec = options.Spec; err != nil || config.Image != "" {
		return live.Run, config, cmp.Or(err, config.Validate())
	}
	target, err := f.drive.load()
	if err != nil {
		return nil, config, err
	}
	return func(ctx context.Context, listener net.Listener, config live.Config) (*live.Counters, error) {
		return realhw.ServeLive(ctx, listener, target, options.Profile, config)
	}, config, config.Validate()
}

func (f *serveFlags) loadLiveConfig(changed func(flag string) bool) (config live.Config, err error) {
	config = f.live.config
	config.Driver, config.SpecPath, config.BlockBytes = f.driver, f.spec, f.config.BlockBytes
	if changed("depth") {
		config.Depth = f.config.Depth
	}
	if config.Log.Policy, err = commitlog.ParseSyncPolicy(f.live.policy); err != nil {
		return config, fmt.Errorf("--log-policy: %w", err)
	}
	if config.SizeBytes, err = parseFileSize("size", f.size); err != nil {
		return config, err
	}
	config.Log.MaxBytes, err = parseFileSize("log-size", f.live.logLimit)
	return config, err
}

// parseFileSize returns zero for a flag that was not given.
func parseFileSize(flag, text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	size, err := parseSize(flag, text)
	if size > math.MaxInt64 {
		return 0, fmt.Errorf("--%s is %q, which is more than a file can hold", flag, text)
	}
	return int64(size), err
}

func (f *serveFlags) runLive(cmd *cobra.Command) error {
	// From here on these signals wait their turn. By default SIGHUP would end a server that is still starting.
	reloads, reports := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	signal.Notify(reports, syscall.SIGUSR1)
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A client that vanishes raises SIGPIPE, as a closed standard error does. Neither ends the serving.
	// Nor may a second SIGTERM cut the stop short: timeout(1) sends two, one of them to the process group.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGTERM)
	cmd.SetOut(&impatientWriter{out: cmd.OutOrStdout()})
	cmd.SetErr(&impatientWriter{out: cmd.ErrOrStderr()})

	run, config, err := f.loadLive(cmd)
	if err != nil {
		return err
	}
	if config.Image != "" {
		context.AfterFunc(ctx, stop) // with no drive to give back, a second Ctrl-C may end the process
	}
	log := newLogger(cmd)
	printCounters := func(counters *live.Counters) error {
		return printEither(cmd, bind(live.WriteText, counters), bind(live.WriteJSON, counters))
	}
	attending, stopAttending := context.WithCancel(ctx)
	var attendants sync.WaitGroup
	config.Logger, config.OnReady = log, func(server *live.Server) error {
		// Each has its own goroutine, since a reload may have a driver to build. Reload logs its error.
		attendants.Go(func() { onEach(attending, reloads, func() { _ = server.Reload(attending) }) })
		attendants.Go(func() { onEach(attending, reports, func() { _ = printCounters(new(server.Counters())) }) })
		return nil
	}

	var counters *live.Counters
	listener, err := f.listen(live.Listen, func(warning string) { log.Warn(warning) })
	if err == nil {
		counters, err = run(ctx, listener, config)
	}
	stopAttending()
	attendants.Wait()
	switch {
	case counters == nil && ctx.Err() != nil && errors.Is(err, context.Canceled):
		log.Info("stopped before serving")
		return nil
	case counters == nil && (errors.Is(err, confine.ErrUnavailable) || errors.Is(err, syscall.ENOSPC)):
		return exitWith(exitInconclusive, err)
	case counters == nil:
		return hardwareError(err)
	case err != nil:
		log.Error("the server failed; mend the cause and start it again", "error", words.Printable(err.Error()))
		return exitWith(exitInconclusive, printCounters(counters))
	}
	log.Info("stopped")
	return printCounters(counters)
}

func onEach(ctx context.Context, signals <-chan os.Signal, act func()) {
	for {
		select {
		case <-signals:
			act()
		case <-ctx.Done():
			return
		}
	}
}

func newLogger(cmd *cobra.Command) *slog.Logger {
	if isOn(cmd, "json") {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}
