package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/sim/serve"
)

type serveFlags struct {
	config            serve.Config
	socket, tcp, size string
	simFlags
	drive    driveFlags
	driveSet *pflag.FlagSet
	live     liveFlags
}

func newServeCommand() *cobra.Command {
	f := serveFlags{driveSet: pflag.NewFlagSet("drive", pflag.ContinueOnError)}
	cmd := newCommand("serve", "Serve the mediated device over NBD until Ctrl-C: with every request checked, or --live for real use", cobra.NoArgs, f.run)
	flags := cmd.Flags()
	flags.StringVar(&f.socket, "socket", "doorbell.sock", "listen on a new Unix socket at `PATH`")
	flags.StringVar(&f.tcp, "tcp", "", "listen on `HOST:PORT` instead, with no authentication and no TLS")
	flags.StringVar(&f.size, "size", "", "export `SIZE`, such as 256MiB (default: 1GiB, or a drive's smaller window); with --live, the size of a new image")
	flags.IntVar(&f.config.BlockBytes, "block-bytes", 0, "give the model blocks of `N` bytes, from 512 (the default) to 4096")
	flags.IntVar(&f.config.Depth, "depth", 16, "let `N` commands be in the device at once, up to 64; with --live the default is 64")
	flags.StringVar(&f.spec, "spec", "", specUsage)
	flags.StringVar(&f.profile, "profile", "", "have the model imitate the profile in `FILE`; a drive takes only its quirks")
	flags.StringVar(&f.driver, "driver", "reference", driverUsage)
	flags.StringSliceVar(&f.config.Moves, "moves", nil, "make the driver hostile with a `LIST` of moves, each NAME, NAME=ARGUMENT, a family or all")
	flags.IntVar(&f.config.Odds, "odds", serve.DefaultOdds, "make a move on one request in `N`")
	flags.Uint64Var(&f.config.Seed, "seed", 1, "choose the moves and their requests from the seed `N`")
	flags.BoolVar(&f.config.NoFallback, "no-fallback", false, "fail the requests that the driver does not finish, instead of giving them to the fallback driver")
	f.drive.register(f.driveSet)
	flags.AddFlagSet(f.driveSet)
	f.live.register(flags)
	requireAboveZero(cmd, "odds", "depth", "block-bytes", "namespace", "blocks", "patience")
	cmd.MarkFlagsMutuallyExclusive("socket", "tcp")
	cmd.MarkFlagsMutuallyExclusive("block-bytes", "profile")
	cmd.MarkFlagsMutuallyExclusive("block-bytes", "device")
	return withJSONFlag(cmd)
}

func (f *serveFlags) run(cmd *cobra.Command, _ []string) error {
	if f.live.isOn {
		return f.runLive(cmd)
	}
	if name := firstChanged(f.live.set); name != "" {
		return fmt.Errorf("--%s goes only with --live", name)
	}
	config, err := f.loadConfig(cmd)
	if err != nil {
		return err
	}
	run, onDrive := serve.Run, firstChanged(f.driveSet) != ""
	if onDrive {
		target, err := f.drive.load()
		if err != nil {
			return err
		}
		run = func(ctx context.Context, listener net.Listener, config serve.Config) (*serve.Summary, error) {
			return realhw.Serve(ctx, listener, target, config)
		}
	}
	if err := config.Validate(); err != nil {
		return err
	}
	if err := f.loadDriver(cmd, &config.Sim); err != nil {
		return err
	}
	defer f.close()

	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if !onDrive {
		context.AfterFunc(ctx, stop) // with no drive to give back, a second Ctrl-C may end the process
	}
	// A client that vanishes raises SIGPIPE, as a closed standard error does. Neither ends the serving.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)

	listener, err := f.listen(serve.Listen, config.OnProgress)
	if err != nil {
		return err
	}
	summary, err := run(ctx, listener, config)
	if summary == nil {
		return hardwareError(err)
	}
	return exitWith(verdictStatuses[summary.Verdict], errors.Join(err, printEither(cmd, bind(serve.WriteText, summary), bind(serve.WriteJSON, summary))))
}

func (f *serveFlags) loadConfig(cmd *cobra.Command) (config serve.Config, err error) {
	config = f.config
	config.OnProgress = notifier(cmd)
	switch changed := cmd.Flags().Changed; {
	case len(config.Moves) == 0 && (changed("moves") || changed("odds") || changed("seed")):
		return config, errors.New("--moves names no move; --odds and --seed go with it")
	case changed("size"):
		if config.SizeBytes, err = parseSize("size", f.size); err != nil {
			return config, err
		}
	}
	config.Sim, err = f.load()
	return config, err
}

func (f *serveFlags) listen(onSocket func(path string) (net.Listener, error), warn func(string)) (net.Listener, error) {
	if f.tcp == "" {
		return onSocket(f.socket)
	}
	if !hasHostAndPort(f.tcp) {
		return nil, fmt.Errorf("--tcp is %q: want HOST:PORT, such as 127.0.0.1:10809", f.tcp)
	}
	listener, err := net.Listen("tcp", f.tcp)
	if err == nil {
		warn(fmt.Sprintf("anyone who can reach %s can read and write the export", listener.Addr()))
	}
	return listener, err
}

// hasHostAndPort keeps an address with no host from meaning every interface.
func hasHostAndPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	return err == nil && host != "" && port != ""
}
