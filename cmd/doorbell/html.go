package main

import (
	"bytes"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/report"
)

// htmlFlag asks for a page of the whole summary.
type htmlFlag struct{ path string }

func (h *htmlFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&h.path, "html", "", "also write a page to look at to `FILE`")
}

func (h *htmlFlag) write(summary *campaign.Summary, options report.HTMLOptions) error {
	if h.path == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.HTML(&page, summary, options); err != nil {
		return err
	}
	return writeFile(h.path, page.Bytes())
}

// writeFailurePages puts a page beside each scenario that a campaign saved.
func writeFailurePages(summary *campaign.Summary) (trouble error) {
	for i := range summary.Failures {
		f := &summary.Failures[i]
		if f.Path == "" {
			continue
		}
		var page bytes.Buffer
		path := strings.TrimSuffix(f.Path, ".scenario") + ".html"
		err := report.FailureHTML(&page, summary, i, report.HTMLOptions{})
		if err == nil {
			err = writeFile(path, page.Bytes())
		}
		if err == nil {
			f.Page = path
		}
		trouble = errors.Join(trouble, err)
	}
	return trouble
}
