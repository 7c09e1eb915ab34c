package gate

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

func TestTheEdgesHaveBuffersThatOnlyLookContiguous(t *testing.T) {
	for _, pages := range []int{4, 16, 32, 128} {
		trusting := faultyDriver{onEvent: func(_ *faultyDriver, event driver.Event) bool {
			if o, ok := event.(*driver.Observation); ok && len(o.Pages) == pages && o.Pages[pages-1]-o.Pages[0] == nvme.IOVA(pages-1)*nvme.PageBytes {
				o.Pages[pages/2] = o.Pages[0] + nvme.IOVA(pages/2)*nvme.PageBytes
			}
			return true
		}}
		config := Config{Jobs: 1}
		require.NoError(t, config.prepare())
		config.Scenarios = slices.DeleteFunc(edges(&config), func(s *scenario.Scenario) bool { return !strings.Contains(s.File, "scattered") })
		assert.Equal(t, sim.Violation, gated(t, trusting.factory, config).Verdict, pages)
	}
}

func TestTheEdgesBreakBuffersAtHugePages(t *testing.T) {
	for _, bound := range []nvme.IOVA{2 << 20, 1 << 30, 4 << 30} {
		adjacent := faultyDriver{onEvent: func(_ *faultyDriver, event driver.Event) bool {
			o, _ := event.(*driver.Observation)
			for i := 1; o != nil && i < len(o.Pages); i++ {
				if next := o.Pages[i-1] + nvme.PageBytes; next%bound == 0 {
					o.Pages[i] = next
				}
			}
			return true
		}}
		r := gatedIn(t, adjacent.factory, Config{}, "edges")
		require.Len(t, r.Failures, 1)
		assert.Equal(t, "wrong-proposal/dma", r.Failures[0].cause())
		assert.Len(t, r.Failures[0].Scenario.Steps, 1)
	}
}
