package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/internal/textfile"
	"github.com/doorbell/doorbell/realhw/linux"
	"github.com/doorbell/doorbell/realhw/vm"
)

// A script and its files are in the guest's memory.
const maxScriptBytes, maxGuestFileBytes = 1 << 20, 256 << 20

type linuxFlags struct {
	config               linux.Config
	allFaults            bool
	faults, files        []string
	lie, script, profile string
}

func newHardwareLinuxCommand() *cobra.Command {
	var f linuxFlags
	cmd := newCommand("linux", "Let a kernel's own NVMe driver, which is not mediated, drive the model in a virtual machine", cobra.NoArgs, f.run)
	flags, c := cmd.Flags(), &f.config
	flags.Uint64Var(&c.Seed, "seed", 1, "draw the workload and the faults from the seed `N`; the guest's timing does not replay")
	flags.BoolVar(&f.allFaults, "faults", false, "strike with every fault")
	flags.StringSliceVar(&f.faults, "fault", nil, "strike with the fault `NAME`: "+listNames(linux.Faults()))
	flags.StringVar(&f.lie, "lie", "", "have the model tell the lie `NAME`, which must be caught: "+listNames(model.Lies()))
	flags.StringVar(&f.profile, "profile", "", "give the model the geometry and limits of the profile in `FILE`")
	flags.IntVar(&c.Processors, "cpus", 1, "give the guest `N` processors, up to 8; Linux makes an I/O queue for each")
	flags.BoolVar(&c.MSIOnly, "no-msix", false, "offer only one vector of plain MSI")
	flags.BoolVar(&c.QEMUController, "qemu-controller", false, "use QEMU's own controller instead of the model, to compare the two")
	flags.StringVar(&f.script, "script", "", "run the shell script in `FILE` instead of the built-in test")
	flags.StringArrayVar(&c.Programs, "program", nil, "give the script the executable `NAME|FILE` of this machine, with its libraries")
	flags.StringArrayVar(&f.files, "file", nil, "put `FILE` into the folder that the script starts in")
	flags.StringArrayVar(&c.Modules, "module", nil, "load the kernel module `NAME|FILE` instead of nvme")
	flags.StringVar(&c.OutDir, "out", "doorbell-out", "write the report, the logs and the script's files into `DIR`")
	withGuestFlags(cmd, &c.QEMU, &c.Kernel, &c.ProgressTimeout)
	requireAboveZero(cmd, "cpus")
	cmd.MarkFlagsMutuallyExclusive("faults", "fault")
	return withReportFlags(cmd)
}

func listNames[T any](values []T) string {
	var names []string
	for _, value := range values {
		names = append(names, fmt.Sprint(value))
	}
	return strings.Join(names, ", ")
}

func (f *linuxFlags) run(cmd *cobra.Command, _ []string) error {
	config, err := f.load()
	if err != nil {
		return err
	}
	config.OnProgress, config.CommandLine = notifier(cmd), typedLine(cmd)
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	report, err := linux.Run(ctx, config)
	if report == nil {
		return hardwareError(err)
	}
	return finishWith(cmd, report, report.Verdict, err, linux.WriteText, linux.WriteJSON, linux.WriteJUnit)
}

func (f *linuxFlags) load() (config linux.Config, err error) {
	config = f.config
	for _, name := range f.faults {
		config.Faults = append(config.Faults, linux.Fault(name))
	}
	for _, fault := range linux.Faults() {
		// A script cuts the power itself, and need not expect an error that no retry mends.
		if f.allFaults && (f.script == "" || fault != linux.PowerCut && fault != linux.FinalError) {
			config.Faults = append(config.Faults, fault)
		}
	}
	if i := slices.IndexFunc(model.Lies(), func(l model.Lie) bool { return l.String() == f.lie }); i >= 0 {
		config.Lie = model.Lies()[i]
	} else if f.lie != "" {
		return config, fmt.Errorf("there is no lie named %q; there are: %s", f.lie, listNames(model.Lies()))
	}
	options, err := (&simFlags{profile: f.profile}).load()
	if config.Profile = options.Profile; err == nil && f.script != "" {
		config.Script, err = readScript(f.script)
	}
	for i := 0; err == nil && i < len(f.files); i++ {
		config.Files = append(config.Files, vm.File{Name: filepath.Base(f.files[i])})
		config.Files[i].Data, err = readAtMost(f.files[i], maxGuestFileBytes)
	}
	return config, err
}

func readAtMost(path string, limitBytes int64) ([]byte, error) {
	data, err := textfile.Start(path, limitBytes+1)
	if int64(len(data)) > limitBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, limitBytes>>20)
	}
	return data, err
}

func readScript(path string) (string, error) {
	data, err := readAtMost(path, maxScriptBytes)
	if err != nil {
		return "", err
	}
	switch text, err := plaintext.Decode(data); {
	case err != nil:
		return "", fmt.Errorf("%s: %w", path, err)
	case strings.ContainsRune(text, 0):
		return "", fmt.Errorf("%s is not a shell script; give an executable with --program, and call it from a script", path)
	case strings.TrimSpace(text) == "":
		return "", fmt.Errorf("the script %s is empty", path)
	default:
		return text, nil
	}
}
