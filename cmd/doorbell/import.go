package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/workload"
)

type importFlags struct {
	options workload.ImportOptions
	outPath string
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := newCommand("import TRACE|-", "Turn an I/O trace into a workload", cobra.ExactArgs(1), f.run)
	flags := cmd.Flags()
	flags.StringVar(&f.outPath, "out", "", "write the workload to `FILE` (default: standard output)")
	flags.StringVar(&f.options.Format, "format", "", "read the trace as `NAME`: fio, blkparse, ftrace, perf, biosnoop, iosnoop, "+
		"msr, spc, alibaba, disksim or tencent (default: the one that fits)")
	flags.StringVar(&f.options.Source, "source", "", "if the trace has several files or devices, keep the one with this `NAME`, such as 259,0")
	flags.BoolVar(&f.options.Join, "join", false, "if the trace has several files or devices, keep them all, side by side")
	flags.StringVar(&f.options.Action, "action", "", "take the events at the `STAGE` Q, D or C, or for ftrace and perf those of one name, "+
		"such as nvme_setup_cmd (default: Q for blkparse and D for the others, if the trace has it)")
	flags.IntVar(&f.options.LBABytes, "lba-bytes", 0, "nvme_setup_cmd, SPC or DiskSim counts in blocks of `N` bytes (default: 512, with a note)")
	flags.IntVar(&f.options.BlockBytes, "block-bytes", workload.SectorBytes, "requests must be aligned to `N` bytes")
	flags.BoolVar(&f.options.Widen, "widen", false, "grow unaligned requests to whole blocks, instead of refusing them")
	requireAboveZero(cmd, "block-bytes")
	return cmd
}

func (f *importFlags) run(cmd *cobra.Command, args []string) error {
	name, in, err := openArgument(cmd, args[0])
	if err != nil {
		return err
	}
	defer in.Close()
	imported, err := workload.Import(name, in, f.options)
	if err != nil {
		return err
	}
	for _, note := range imported.Notes {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s:%d: %v\n", name, note.Line, note)
	}
	w := imported.Workload
	description, err := w.Describe()
	if err != nil {
		return err
	}
	if err = writeOrPrint(cmd, f.outPath, w.Write); err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: imported %s (%s); it takes %s to play them all\n%s",
			words.Plural(w.Requests(), "request"), imported.Format, words.Plural(w.Stretches(), "seed"), description)
	}
	return err
}
