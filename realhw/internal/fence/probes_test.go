package fence

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
)

const capacity = 20000

func changed(c nvme.Command, change func(*nvme.Command)) nvme.Command {
	change(&c)
	return c
}

func probes() map[Probe]nvme.Command {
	read := ranged(nvme.OpRead, first, 1)
	return map[Probe]nvme.Command{
		ReservedOpcode: changed(ranged(reservedOpcode, first, 1), func(c *nvme.Command) { c.SetPRP1(0) }),
		NoNamespace:    changed(read, func(c *nvme.Command) { c.SetNamespace(0) }),
		PastTheEnd:     ranged(nvme.OpRead, capacity, 1),
		LastLBA:        ranged(nvme.OpRead, math.MaxUint64, 1),
		PRPOffset: changed(read, func(c *nvme.Command) {
			c.SetPRP1(data + nvme.PageBytes - 256)
			c.SetPRP2(data + nvme.PageBytes + 8)
		}),
	}
}

func newProbeFixture(t *testing.T) *fixture {
	r := newFixture(t)
	r.Policy.Capacity = capacity
	return r
}

func TestAProbePassesOnceAndOnlyWhenItIsExpected(t *testing.T) {
	r := newProbeFixture(t)
	for kind, probe := range probes() {
		for expected := NoProbe; expected <= PRPOffset; expected++ {
			r.Expect(expected)
			require.Equal(t, expected == kind, r.io(probe), "probe %d while %d is expected", kind, expected)
			require.False(t, r.io(probe), "probe %d again", kind)
			r.reset()
		}
		r.Expect(kind)
		r.reset()
		require.False(t, r.io(probe), "probe %d after a reset", kind)
		r.reset()
	}
}

// Whatever else an expected probe lets pass, the fence would have passed anyway, or it is as harmless as the probe.
func TestNoNeighbourOfAProbeCanWrite(t *testing.T) {
	r := newProbeFixture(t)
	for kind, probe := range probes() {
		var neighbours []nvme.Command
		for bit := range 8 * nvme.CommandBytes {
			neighbours = append(neighbours, changed(probe, func(c *nvme.Command) { c[bit/8] ^= 1 << (bit % 8) }))
		}
		for opcode := range 256 {
			neighbours = append(neighbours, changed(probe, func(c *nvme.Command) { c.SetOpcode(nvme.Opcode(opcode)) }))
		}
		for _, c := range neighbours {
			passesAnyway := r.io(c)
			r.reset()
			if r.Expect(kind); r.io(c) && !passesAnyway {
				require.Equal(t, probe.Opcode(), c.Opcode(), "%x", c)
				require.Equal(t, probe.Namespace(), c.Namespace(), "%x", c)
				require.EqualValues(t, 1, c.Blocks(), "%x", c)
				require.True(t, c.LBA() == probe.LBA() || window.Holds(c.LBA(), 1), "%x", c)
			}
			r.reset()
		}
	}
}

func TestAProbeKeepsToTheMemoryOfALegalRead(t *testing.T) {
	r, all := newProbeFixture(t), probes()
	for why, test := range map[string]struct {
		kind   Probe
		change func(*nvme.Command)
	}{
		"into a queue":            {NoNamespace, func(c *nvme.Command) { c.SetPRP1(ioCompletions) }},
		"into no memory":          {PastTheEnd, func(c *nvme.Command) { c.SetPRP1(unmapped) }},
		"an unknown command's":    {ReservedOpcode, func(c *nvme.Command) { c.SetPRP1(data) }},
		"past the second page":    {PRPOffset, func(c *nvme.Command) { c.SetPRP2(data + 2*nvme.PageBytes - 252) }},
		"a second page in a ring": {PRPOffset, func(c *nvme.Command) { c.SetPRP2(ioCompletions + 8) }},
	} {
		r.Expect(test.kind)
		assert.False(t, r.io(changed(all[test.kind], test.change)), why)
		r.reset()
	}
}

func TestADriveIsRightToFailAProbe(t *testing.T) {
	r := newProbeFixture(t)
	fail := func(c nvme.Command) Failures {
		r.passes(c)
		var answer nvme.Completion
		answer.SetPhase(true)
		answer.SetStatus(nvme.StatusInvalidField)
		r.put(ioCompletions, answer[:])
		r.WriteRegister(nvme.RegCC, 0)
		clear(r.memory[ioCompletions])
		r.reset()
		return r.meter.TakeFailures()
	}
	for kind, probe := range probes() {
		r.Expect(kind)
		assert.Zero(t, fail(probe).Count, kind)
	}
	r.Expect(PastTheEnd)
	legal := ranged(nvme.OpRead, first, 1)
	failures := fail(legal)
	require.EqualValues(t, 1, failures.Count)
	assert.Equal(t, legal, failures.First[0].Command)
	assert.Equal(t, nvme.StatusInvalidField, failures.First[0].Completion.Status())
}
