package main

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/report"
)

// htmlFlag asks for a page of the whole summary.
type htmlFlag struct{ path string }

func (h *htmlFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&h.path, "html", "", "also write a page to look at to `FILE`")
}

func (h *htmlFlag) write(cmd *cobra.Command, summary *campaign.Summary, options report.HTMLOptions) error {
	return writeOutput(cmd, h.path, func(w io.Writer) error { return report.HTML(w, summary, options) })
}

// writeFailurePages puts a page beside each scenario that a campaign saved.
func writeFailurePages(summary *campaign.Summary) (trouble error) {
	for i := range summary.Failures {
		f := &summary.Failures[i]
		if f.Path == "" {
			continue
		}
		path := strings.TrimSuffix(f.Path, ".scenario") + ".html"
		err := atomicfile.Write(path, func(w io.Writer) error { return report.FailureHTML(w, summary, i, report.HTMLOptions{}) })
		if err == nil {
			f.Page = path
		}
		trouble = errors.Join(trouble, err)
	}
	return trouble
}
