package compare

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
)

// StaleConfig varies a measurement of the stale rate. The zero StaleConfig is the default one.
type StaleConfig struct {
	// Seeds is how many are run for each point. Zero means [DefaultStaleSeeds].
	Seeds uint64
	// Driver names the built-in driver to measure; a planner is one instance of it. Empty means the reference driver.
	Driver string
}

// Staleness is how often honest proposals lost a race.
type Staleness struct {
	Driver string `json:"driver"`
	Seeds  uint64 `json:"seeds"`
	// Points are in order of pages, of planners, and then of depth.
	Points []StalePoint `json:"points"`
}

// StalePoint counts over all its seeds.
type StalePoint struct {
	// Pages is how many the requests fall on.
	Pages     int    `json:"pages"`
	Planners  int    `json:"planners"`
	Depth     int    `json:"depth"`
	Proposals uint64 `json:"proposals"`
	Stale     uint64 `json:"stale"`
}

func (p StalePoint) percent() float64 { return 100 * float64(p.Stale) / float64(max(p.Proposals, 1)) }

var (
	// On the first many pages requests hardly ever meet, and on the second they mostly do.
	stalePages    = []int{1 << 17, staleWindow}
	stalePlanners = []int{1, 2, 4, 8}
	staleDepths   = []int{1, 2, 4, 8, 16, 32, 64}
)

const (
	// DefaultStaleSeeds is how many seeds a point has unless told otherwise.
	DefaultStaleSeeds = 32
	// staleWindow is the most requests that the client keeps pending, whatever the depth.
	staleWindow = 32
	// staleRequests is the length of the workload, of which each seed plays a stretch.
	staleRequests = 8192
)

// Stale runs the same seeds with each number of planners at each depth, with no
// hostile move and no fault. A run that does not pass is an error.
func Stale(ctx context.Context, config StaleConfig) (*Staleness, error) {
	found := &Staleness{Driver: cmp.Or(config.Driver, "reference"), Seeds: cmp.Or(config.Seeds, DefaultStaleSeeds)}
	options := sim.Options{
		// A drawn device's queues could lower the depth.
		Profile: &scenario.Profile{}, Driver: found.Driver, Checks: check.Options{SkipLinearizability: true},
	}
	var simulator sim.Simulator
	for _, pages := range stalePages {
		var err error
		if options.Workload, err = randomPages(pages); err != nil {
			return nil, err
		}
		for _, planners := range stalePlanners {
			for _, depth := range staleDepths {
				point := StalePoint{Pages: pages, Planners: planners, Depth: depth}
				if err := point.measure(ctx, &simulator, options, found.Seeds); err != nil {
					return nil, err
				}
				found.Points = append(found.Points, point)
			}
		}
	}
	return found, nil
}

func (p *StalePoint) measure(ctx context.Context, simulator *sim.Simulator, options sim.Options, seeds uint64) error {
	options.Shape = sim.Shape{Drivers: p.Planners, Depth: p.Depth, Window: staleWindow, Honest: true, Calm: true}
	for i := range seeds {
		result, err := simulator.RunSeed(i+1, options)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if result.Verdict != sim.Pass {
			return &UnsoundError{fmt.Sprintf("seed %d, with %d planners at depth %d on %d pages", i+1, p.Planners, p.Depth, p.Pages), result.Verdict}
		}
		p.Proposals += result.Coverage.HonestProposals
		p.Stale += result.Coverage.HonestStale
	}
	return nil
}

// randomPages is reads and writes, half each, of one of so many pages.
func randomPages(pages int) (*workload.Workload, error) {
	var text strings.Builder
	source := choice.Seed(1)
	for range staleRequests {
		fmt.Fprintln(&text, choice.Pick(&source, "read", "write"), source.Below(uint64(pages))*pageBlocks, pageBlocks)
	}
	return workload.Read("random pages", strings.NewReader("doorbell-workload 1\n"+text.String()+"end\n"))
}

// UnsoundError says that a run which was to be measured did not pass its checks.
type UnsoundError struct {
	Run     string
	Verdict sim.Verdict
}

func (e *UnsoundError) Error() string { return fmt.Sprintf("%s: the verdict is %s", e.Run, e.Verdict) }
