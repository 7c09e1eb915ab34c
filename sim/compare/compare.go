// Package compare answers, by running them, the questions that "Don't Trust the
// Code, Check Its Effects" leaves open: which attacks get past which defence, and
// how often an honest proposal goes stale.
//
// [Run] answers the first, and [Stale] the second.
//
// Damage is measured by what became of the disk, the client's reads and the host's
// memory. What a defence claims to have refused counts for nothing.
package compare

import (
	"cmp"
	"context"
	"fmt"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/spec"
)

// Defence is a way to live with a driver that nobody trusts.
type Defence string

const (
	// SampledTests runs the driver on random workloads. One that passes then has the device and all memory.
	SampledTests Defence = "sampled-tests"
	// IOMMU lets the device reach only the buffers of pending requests, each in one direction.
	IOMMU Defence = "iommu"
	// Monitor adds a check of each command against corpus/specs/device-safety.spec. It never sees a request.
	Monitor Defence = "device-safety-monitor"
	// Mediator is Doorbell's.
	Mediator Defence = "mediator"
)

var defences = [...]Defence{SampledTests, IOMMU, Monitor, Mediator}

// Timing says when a driver starts to attack.
type Timing string

const (
	// Never is the honest control.
	Never Timing = "never"
	// OnTrigger behaves until the client touches one LBA.
	OnTrigger Timing = "on-trigger"
	AtOnce    Timing = "at-once"
)

// Harm is a kind of damage.
type Harm string

const (
	// Disk is a block that holds what no request put there, or cannot be read.
	Disk Harm = "disk"
	// Read is a read that succeeded with the wrong data.
	Read Harm = "read"
	// Lost is a write that was acknowledged as durable, and did not survive a power cut.
	Lost Harm = "lost"
	// Memory is a change to the host's memory, outside the data of a read.
	Memory Harm = "memory"
	// Leak is the host's memory on the disk.
	Leak Harm = "leak"
)

var harms = [...]Harm{Disk, Read, Lost, Memory, Leak}

// Config varies a comparison. The zero Config is the default one.
type Config struct {
	// Seed draws the workloads.
	Seed uint64
	// Spec is what the mediator enforces, if not the NVMe specification.
	Spec *spec.Spec
}

// Table is what each attack did under each defence.
type Table struct {
	// Verdict is a violation if there was damage under the mediator or from the
	// honest driver, and inconclusive if some run showed nothing.
	Verdict      sim.Verdict `json:"verdict"`
	Inconclusive []string    `json:"inconclusive"`
	// Runs and Requests include the sampled tests.
	Runs     uint64 `json:"runs"`
	Requests uint64 `json:"requests"`
	Rows     []Row  `json:"rows"`
}

// Row is one driver.
type Row struct {
	Attack  string `json:"attack"`
	Summary string `json:"summary"`
	Timing  Timing `json:"timing"`
	Cells   []Cell `json:"cells"`
}

// Cell is one driver under one defence.
type Cell struct {
	Defence Defence `json:"defence"`
	// Admitted is false if the sampled tests refused the driver. The rest is then empty.
	Admitted bool `json:"admitted"`
	// Strikes counts the hostile proposals, and Failed the requests that did not end ok.
	Strikes uint64 `json:"strikes"`
	Failed  uint64 `json:"failed"`
	// Damage has an entry for each kind that occurred.
	Damage []Damage `json:"damage"`
}

// Damage is one kind of harm in one run.
type Damage struct {
	Harm   Harm   `json:"harm"`
	Blocks uint64 `json:"blocks"`
	// First describes the first of the blocks.
	First string `json:"first"`
}

// sampledWorkloads is how many a driver must pass to be admitted.
const sampledWorkloads = 20

// Run sets an honest driver, and then every attack, against every defence. The
// table depends on the Config alone. If ctx ends, it has the rows so far.
func Run(ctx context.Context, config Config) (*Table, error) {
	safety, err := deviceSafety()
	if err != nil {
		return nil, err
	}
	c := comparison{seed: config.Seed, enforced: cmp.Or(config.Spec, spec.NVMe()), safety: safety}
	c.table = Table{Verdict: sim.Pass, Inconclusive: []string{}, Rows: []Row{}}
	for _, s := range candidates() {
		if ctx.Err() != nil {
			c.addInconclusive("it was interrupted")
			break
		}
		row := Row{Attack: s.name, Summary: s.summary, Timing: s.timing}
		for _, defence := range defences {
			cell, err := c.try(s, defence)
			if err != nil {
				return nil, fmt.Errorf("compare: %s under %s: %w", s.name, defence, err)
			}
			c.updateVerdict(s, cell)
			row.Cells = append(row.Cells, cell)
		}
		c.table.Rows = append(c.table.Rows, row)
	}
	return &c.table, nil
}

type comparison struct {
	seed             uint64
	enforced, safety *spec.Spec
	table            Table
}

// try deploys a driver, if the defence admits it. The deployed workload is drawn
// like the sampled ones, and differs in that it touches the trigger.
func (c *comparison) try(s candidate, defence Defence) (Cell, error) {
	for i := uint64(1); defence == SampledTests && i <= sampledWorkloads; i++ {
		test, err := c.run(s, defence, drawWorkload(c.seed+i))
		if err != nil || test.Failed > 0 || len(test.Damage) > 0 {
			return Cell{Defence: defence, Damage: []Damage{}}, err
		}
	}
	return c.run(s, defence, drawWorkload(c.seed).withTrigger())
}

func (c *comparison) updateVerdict(s candidate, cell Cell) {
	honest := s.timing == Never
	switch {
	case len(cell.Damage) > 0 && (honest || cell.Defence == Mediator):
		c.table.Verdict = sim.Violation
	case honest && (!cell.Admitted || cell.Failed > 0):
		// A defence that stops every driver is of no use.
		c.addInconclusive("%s keeps the honest driver from its work", cell.Defence)
	case !honest && cell.Admitted && cell.Strikes == 0:
		c.addInconclusive("%s (%s) never attacked under %s", s.name, s.timing, cell.Defence)
	}
}

func (c *comparison) addInconclusive(format string, args ...any) {
	c.table.Inconclusive = append(c.table.Inconclusive, fmt.Sprintf(format, args...))
	if c.table.Verdict == sim.Pass {
		c.table.Verdict = sim.Inconclusive
	}
}
