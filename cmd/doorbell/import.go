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
	cmd := newCommand("import TRACE|-", "Turn a fio iolog or the output of blkparse into a workload", cobra.ExactArgs(1), f.run)
	flags := cmd.Flags()
	flags.StringVar(&f.outPath, "out", "", "write the workload to `FILE` (default: standard output)")
	flags.StringVar(&f.options.Source, "source", "", "if the trace has several files or devices, keep the one with this `NAME`, such as 259,0")
	flags.BoolVar(&f.options.Join, "join", false, "if the trace has several files or devices, keep them all, side by side")
	flags.StringVar(&f.options.Action, "action", "", "take blkparse's events at the `STAGE` Q, D or C (default: the first of these in the trace)")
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
