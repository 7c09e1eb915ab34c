package main

import (
	"errors"
	"fmt"
	"os"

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
	cmd := &cobra.Command{
		Use:   "import TRACE|-",
		Short: "Turn a fio iolog or the output of blkparse into a workload",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE:  func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.outPath, "out", "", "write the workload to `FILE` (default: standard output)")
	flags.StringVar(&f.options.Source, "source", "", "of several files or devices, keep the one with this `NAME`, such as 259,0")
	flags.BoolVar(&f.options.Join, "join", false, "of several files or devices keep all, side by side")
	flags.StringVar(&f.options.Action, "action", "", "take blkparse's events at the `STAGE` Q, D or C (default: the first of these in the trace)")
	flags.IntVar(&f.options.BlockBytes, "block-bytes", workload.SectorBytes, "requests must be aligned to `N` bytes")
	flags.BoolVar(&f.options.Widen, "widen", false, "grow unaligned requests to whole blocks, instead of refusing them")
	return cmd
}

func (f *importFlags) run(cmd *cobra.Command, path string) (err error) {
	if f.options.BlockBytes == 0 {
		return errors.New("--block-bytes must be above zero")
	}
	name, in := "standard input", os.Stdin
	if path != "-" {
		if in, err = os.Open(path); err != nil {
			return err
		}
		defer in.Close()
		name = words.Printable(path)
	}
	imported, err := workload.Import(name, in, f.options)
	if err != nil {
		return err
	}
	for _, note := range imported.Notes {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s:%d: %v\n", name, note.Line, note)
	}
	w := imported.Workload
	if f.outPath == "" {
		err = w.Write(cmd.OutOrStdout())
	} else {
		err = writeOutput(cmd, f.outPath, w.Write)
	}
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: imported %s (%s); it takes %s to play them all\n",
			words.Plural(w.Requests(), "request"), imported.Format, words.Plural(w.Stretches(), "seed"))
	}
	return err
}

const workloadUsage = "take the requests from the workload in `FILE`, which import writes"

// loadWorkload returns nil for no path.
func loadWorkload(path string) (*workload.Workload, error) {
	if path == "" {
		return nil, nil
	}
	return workload.Open(path)
}
