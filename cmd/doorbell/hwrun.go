package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw"
)

const defaultDriveSeeds = 200

// driveFlags say which drive to use, and how much of it.
type driveFlags struct {
	target  realhw.Target
	capSize string
}

func (f *driveFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.target.Device, "device", "", "the controller's PCI address `BDF`, as hw list shows it")
	flags.StringVar(&f.target.Serial, "serial", "", "the drive's `SERIAL` number, to confirm that its data may be destroyed")
	flags.Uint32Var((*uint32)(&f.target.Namespace), "namespace", 1, "the namespace `ID`")
	flags.BoolVar(&f.target.Bind, "bind", false, "bind the controller to vfio-pci, and restore its driver afterwards")
	flags.BoolVar(&f.target.Overwrite, "overwrite", false, "go on even if the drive holds a partition table or a file system")
	flags.Uint64Var((*uint64)(&f.target.First), "first-lba", 0, "where the window of blocks that may be written starts")
	flags.Uint64Var((*uint64)(&f.target.Blocks), "blocks", 0, "the window's size (default: to the end of the namespace)")
	flags.StringVar(&f.capSize, "max-written", "64GiB", "stop before more than `SIZE` is written")
}

func (f *driveFlags) load() (target realhw.Target, err error) {
	if target = f.target; target.Device == "" {
		return target, errors.New("--device is missing; `doorbell hw list` shows the controllers")
	}
	target.CapBytes, err = parseSize("max-written", f.capSize)
	return target, err
}

type hardwareRunFlags struct {
	suiteFlags
	drive                     driveFlags
	cutCommand                string
	writeRecord, verifyRecord string
}

func newHardwareRunCommand() *cobra.Command {
	var f hardwareRunFlags
	cmd := newCommand("run --device BDF --serial SERIAL [SCENARIO|DIR ...]", "Test a real drive. This destroys its data", cobra.ArbitraryArgs, f.run)
	flags := cmd.Flags()
	f.drive.register(flags)
	flags.StringVar(&f.cutCommand, "cut", "", "the shell `COMMAND` that cuts the drive's power, and returns when it is back")
	flags.StringVar(&f.writeRecord, "write-until-cut", "", "only write, until --cut cuts the power, and record the writes in the new `FILE`")
	flags.StringVar(&f.verifyRecord, "verify-after-cut", "", "only verify the drive against the record in `FILE`")
	f.register(cmd, defaultDriveSeeds)
	requireAboveZero(cmd, "namespace", "blocks")
	cmd.MarkFlagsMutuallyExclusive("power-cuts", "write-until-cut", "verify-after-cut")
	for _, forSeeds := range []string{"driver", "workload"} {
		cmd.MarkFlagsMutuallyExclusive(forSeeds, "write-until-cut", "verify-after-cut")
	}
	return cmd
}

func (f *hardwareRunFlags) run(cmd *cobra.Command, paths []string) (err error) {
	config := realhw.Config{OutDir: f.outDir, OnProgress: notifier(cmd)}
	if config.Target, err = f.drive.load(); err != nil {
		return err
	}
	switch cuts := f.suites.PowerCuts > 0 || f.writeRecord != ""; {
	case cuts != (f.cutCommand != ""):
		return errors.New("--cut goes with --power-cuts or --write-until-cut, and they with it")
	case cuts:
		config.Cut = func(ctx context.Context) error {
			cut := exec.CommandContext(ctx, "sh", "-c", f.cutCommand)
			cut.Stdout, cut.Stderr = cmd.ErrOrStderr(), cmd.ErrOrStderr()
			// A terminal's Ctrl-C goes to our whole group, and would end the command with the power off.
			cut.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			return cut.Run()
		}
	}
	if config.Suites, err = f.load(cmd, paths); err != nil {
		return err
	}
	defer f.close()
	ctx, stop := holdInterrupts(cmd)
	defer stop()

	var report *realhw.Report
	switch {
	case f.writeRecord != "":
		return f.writeUntilCut(ctx, cmd, config)
	case f.verifyRecord != "":
		report, err = realhw.VerifyAfterCut(ctx, config, f.verifyRecord)
	default:
		report, err = realhw.Run(ctx, config)
	}
	return finishHardware(cmd, report, err)
}

func (f *hardwareRunFlags) writeUntilCut(ctx context.Context, cmd *cobra.Command, config realhw.Config) error {
	record, err := os.OpenFile(f.writeRecord, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := errors.Join(realhw.WriteUntilCut(ctx, config, record), record.Close()); err != nil {
		return hardwareError(err)
	}
	// Nothing has been verified, so this is no pass.
	return exitWith(exitInconclusive, fmt.Errorf("the drive stopped answering; to learn whether the power was cut and what it lost, run again with --verify-after-cut %s", words.ShellWord(f.writeRecord)))
}

var sizeUnits = map[string]uint64{
	"": 1, "b": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
}

func parseSize(flag, text string) (uint64, error) {
	unitName := strings.TrimLeft(text, "0123456789")
	if strings.HasPrefix(strings.ToLower(text), "0x") {
		unitName = "" // its digits may end in b
	}
	count, err := parseWhole(strings.TrimSuffix(text, unitName), 64)
	unit, known := sizeUnits[strings.ToLower(strings.TrimSpace(unitName))]
	if err != nil || !known || count == 0 || count > math.MaxUint64/unit {
		return 0, fmt.Errorf("--%s is %q: want a whole number above zero and a unit, such as 500MiB or 2TB", flag, text)
	}
	return count * unit, nil
}
