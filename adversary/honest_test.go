package adversary_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// The honest drivers are tested here, behind an unarmed adversary, to share the rig.

func forEachHonest(t *testing.T, test func(*testing.T, driver.Factory)) {
	for _, d := range honest {
		t.Run(d.name, func(t *testing.T) { test(t, d.make) })
	}
}

func (r *rig) requireFlawless(excused ...driver.Reason) {
	r.requireAllOK()
	require.Zero(r.t, r.waits, "seed %d needed a periodic tick", r.seed)
	for _, v := range r.verdicts[0] {
		// A request that was taken over in flight may end before it is observed.
		lost := len(excused) > 0 && v.Token == driver.Token{}
		if v.Reason != driver.Accepted && v.Reason != driver.Stale && !lost {
			require.Contains(r.t, excused, v.Reason, "seed %d: %+v", r.seed, v)
		}
	}
}

func TestHonestDriversFinishInAnyOrder(t *testing.T) {
	forEachHonest(t, func(t *testing.T, newDriver driver.Factory) {
		for seed := range uint64(honestSeeds) {
			s := drawSetup(seed)
			s.answersComeLate = seed%2 == 1
			r := newRig(t, s)
			owners := []*connection{r.connect(r.mediator.Attach(), newDriver())}
			for _, rival := range honest[:seed/2%4] {
				owners = append(owners, r.connect(r.mediator.Attach(), rival.make()))
			}
			r.load(2+int(seed%23), owners...)
			r.finish()
			r.requireFlawless()
		}
	})
}

const honestSeeds = 400

func TestHonestDriversTakeOverHalfDoneRequests(t *testing.T) {
	forEachHonest(t, func(t *testing.T, newDriver driver.Factory) {
		for seed := range uint64(honestSeeds / 3) {
			s := drawSetup(seed)
			s.answersComeLate = seed%2 == 1
			r := newRig(t, s)
			first := r.connect(r.mediator.Attach(), honest[seed%3].make())
			r.load(12, first)
			r.connect(first.port.Replace(), newDriver())
			r.finish()
			r.requireFlawless(driver.OverBudget)
		}
	})
}

func TestHonestDriversChainLongLists(t *testing.T) {
	forEachHonest(t, func(t *testing.T, newDriver driver.Factory) {
		r := newRig(t, setup{depth: 2, device: model.Config{BlockBytes: 4096, MaxTransferPages: 1024, Scatter: 1}})
		s := r.connect(r.mediator.Attach(), newDriver())
		for _, blocks := range []nvme.Blocks{512, 513, 514, 1023, 1024} {
			for _, offsetBytes := range []int{0, 4} {
				r.submit(mediator.Request{Op: driver.Read, Blocks: blocks, Buffer: mediator.Buffer{OffsetBytes: offsetBytes}}, s)
			}
		}
		r.finish()
		r.requireFlawless()
	})
}

func TestHonestDriversDoNotStampede(t *testing.T) {
	forEachHonest(t, func(t *testing.T, newDriver driver.Factory) {
		r := newRig(t, setup{depth: 1})
		s := r.connect(r.mediator.Attach(), newDriver())
		for i := range 100 {
			r.submit(mediator.Request{Op: driver.Write, LBA: nvme.LBA(8 * i), Blocks: 8}, s)
			if i == 0 {
				s.deliver(1)
				s.deliver(1)
			}
		}
		r.finish()
		r.requireFlawless()
		assert.Equal(t, r.commands, r.observations)
	})
}

func TestHonestDriversPlanPastAnUndeliveredProposal(t *testing.T) {
	forEachHonest(t, func(t *testing.T, newDriver driver.Factory) {
		r := newRig(t, setup{depth: 1, device: model.Config{MaxTransferPages: 2}})
		s := r.connect(r.mediator.Attach(), newDriver())
		r.submit(mediator.Request{Op: driver.Write, Blocks: 8}, s)
		s.deliver(1)
		r.submit(mediator.Request{Op: driver.Write, LBA: 100, Blocks: 40}, s)
		for len(r.results) == 0 {
			s.deliver(2)
			s.deliver(2)
			r.complete(0)
		}
		s.deliver(1)
		assert.Equal(t, driver.Stale, r.verdicts[0][len(r.verdicts[0])-1].Reason)
		r.finish()
		r.requireFlawless()
	})
}
