package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw"
)

func newHardwareListCommand() *cobra.Command {
	return withJSONFlag(newCommand("list", "List the NVMe controllers, and whatever prevents testing each", cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		controllers, err := realhw.List()
		if err != nil {
			return hardwareError(err)
		}
		return printValue(cmd, struct {
			Version     int                 `json:"version"`
			Controllers []realhw.Controller `json:"controllers"`
		}{1, controllers}, controllersText(controllers))
	}))
}

func controllersText(controllers []realhw.Controller) string {
	out := new(strings.Builder)
	if len(controllers) == 0 {
		fmt.Fprintln(out, "This machine has no NVMe controller. `doorbell hw vm` runs the suites on an emulated one.")
	}
	for _, c := range controllers {
		identity := fmt.Sprintf("%s, serial %s", c.Model, c.Serial)
		if c.Serial == "" {
			identity = "model and serial show only while the nvme driver has it, as do its namespaces"
		}
		fmt.Fprintf(out, "%s  %s; driver %s, IOMMU group %s\n", c.Device, words.Printable(identity), cmp.Or(c.Driver, "none"), cmp.Or(c.Group, "none"))
		for _, o := range c.Obstacles {
			fmt.Fprintf(out, "    %s: %s\n        mend: %s\n", o.Kind, words.Printable(o.Problem), words.Printable(o.Mend))
		}
		if len(c.Obstacles) == 0 {
			fmt.Fprintln(out, "    nothing stands in the way")
		}
		for _, namespace := range c.Namespaces {
			fmt.Fprintf(out, "    %v\n", namespace)
		}
	}
	return out.String()
}
