package spec

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

// nvmeAllows restates nvme.spec, but for overlap.
func nvmeAllows(f *Facts, c *Command) bool {
	got, want := c.Fields, correctCommand(f).Fields
	want[FieldOverlap] = got[FieldOverlap]
	if got[FieldSlot] == 5 {
		want[FieldSlot] = 5
	}
	if want[FieldOp] == opFlush {
		return got == want
	}
	if f.Len > f.Limit && got[FieldLen] >= 1 && got[FieldLen] < want[FieldLen] {
		want[FieldLen] = got[FieldLen]
	}
	if f.Durable && got[FieldFUA] == 1 {
		want[FieldFUA] = 1
	}
	switch f.Operation {
	case WriteZeroes:
		return got == want
	case Discard:
		want[FieldDMA], want[FieldRanges] = got[FieldDMA], min(max(got[FieldRanges], 1), 256)
		return got == want && c.DMA.IsSlotList()
	}
	want[FieldDMA] = got[FieldDMA]
	return got == want && c.DMA.IsBuffer(f.Progress)
}

func TestNVMeAllowsExactlyTheRightCommands(t *testing.T) {
	for name, s := range map[string]*Spec{"embedded": NVMe(), "version 1 sample": compile(t, texttest.ReadFile(t, "testdata/version1.spec"))} {
		r := rand.New(rand.NewPCG(1, 2))
		var seen [Undefined + 1]int
		for range 200_000 {
			f := pendingFacts(r)
			c := corruptedCommand(r, &f)
			j, allowed := s.Validate(&f, c), nvmeAllows(&f, c)
			seen[j.Ruling]++
			overlaps := c.Fields[FieldOverlap] != 0
			if (j.Ruling == Permitted) != (allowed && !overlaps) || (j.Ruling == Busy) != (allowed && overlaps) || j.Ruling == Undefined {
				t.Fatalf("%s: %+v for %v under %+v", name, j, c.Fields, f)
			}
		}
		assert.NotContains(t, seen[:Undefined], 0)
	}
}

func TestNVMeOutcomes(t *testing.T) {
	const mediaError, badField = 0x281, 0x002
	for _, test := range []struct {
		name                      string
		before, after             uint64
		durable, allFUA, trustFUA bool
		status                    uint16
		want                      Transition
		listed                    bool
	}{
		{"whole", 0, 8, false, false, true, 0, Done, true},
		{"piece", 0, 4, false, false, true, 0, Pending, true},
		{"durable by FUA", 4, 8, true, true, true, 0, Done, true},
		{"durable piece", 0, 4, true, true, true, 0, Pending, true},
		{"FUA lacking", 4, 8, true, false, true, 0, Pending, true},
		{"FUA not trusted", 4, 8, true, true, false, 0, Pending, true},
		{"flush", 8, 8, true, false, true, 0, Done, true},
		{"failed flush", 8, 8, true, false, true, 0x006, Failed, true},
		{"first piece fails", 0, 0, false, true, true, mediaError, Failed, true},
		{"later piece fails", 1, 1, false, true, true, mediaError, Partial, true},
		{"not listed", 4, 4, false, true, true, badField, Pending, false},
		{"no status at all", 0, 0, false, true, true, 0xffff, Pending, false},
	} {
		for _, op := range []Operation{Read, Write, WriteZeroes, Discard} {
			if !NVMe().Defines(op, test.durable) {
				continue
			}
			f := writeFacts()
			f.Operation, f.Limit, f.Progress = op, 4, test.before
			f.Durable, f.AllFUA, f.TrustFUA = test.durable, test.allFUA, test.trustFUA
			j := NVMe().Validate(&f, correctCommand(&f))
			require.Equal(t, Permitted, j.Ruling, test.name)
			f.Progress, f.Flushed = test.after, test.before == f.Len && test.status == 0
			got, listed := NVMe().Outcome(j.Permit, &f, test.status)
			assert.Equal(t, []any{test.want, test.listed}, []any{got, listed}, "%v: %s", op, test.name)
		}
	}
}

func TestNVMeListsOnlyTheErrorsOfACorrectCommand(t *testing.T) {
	want := []uint16{0, 4, 5, 6, 7, 8, 0x20, 0x21, 0x81, 0x82, 0x280, 0x281, 0x282, 0x283, 0x284, 0x285, 0x286, 0x287}
	NVMe().ListedStatuses()[1] = 0xbad
	assert.Equal(t, want, NVMe().ListedStatuses())
	assert.Equal(t, want, compile(t, paperSpec).ListedStatuses(), "the built-in EIO")
}

func TestOperationsOfEachSpec(t *testing.T) {
	for _, s := range []*Spec{NVMe(), compile(t, corpusSpec(t, "iommu-only")), compile(t, corpusSpec(t, "device-safety")), compile(t, corpusSpec(t, "no-durability"))} {
		for op := Read; op <= Discard; op++ {
			assert.True(t, s.Defines(op, false))
			assert.Equal(t, op == Write || op == WriteZeroes, s.Defines(op, true))
			assert.Equal(t, op != Flush, s.AllowsPieces(op))
		}
	}
	s := compile(t, edit(t, paperSpec, "permit", "permit when req.left > 0"))
	assert.True(t, s.Defines(Write, false))
	for _, op := range []Operation{0, Read, Discard + 1} {
		assert.False(t, s.Defines(op, false) || s.AllowsPieces(op))
	}
	assert.False(t, s.Defines(Write, true) || s.AllowsPieces(Write))
}

func TestWeakenedSpecs(t *testing.T) {
	for _, name := range []string{"iommu-only", "device-safety"} {
		s := compile(t, corpusSpec(t, name))
		f := writeFacts()
		assert.Equal(t, Permitted, validateChanged(s, f, fields{FieldLBA: 200}).Ruling, name)
		assert.Equal(t, name == "iommu-only", validateChanged(s, f, fields{FieldLBA: f.Capacity - f.Len + 1}).Ruling == Permitted, name)
		c := correctCommand(&f)
		c.DMA = &fakeDMA{}
		assert.Equal(t, NotPermitted, s.Validate(&f, c).Ruling, name)

		r := rand.New(rand.NewPCG(3, 4))
		for range 50_000 {
			f := pendingFacts(r)
			f.Flushed = r.IntN(2) == 0
			j := s.Validate(&f, correctCommand(&f))
			_, listed := s.Outcome(j.Permit, &f, uint16(r.IntN(0x800)))
			if c := corruptedCommand(r, &f); j.Ruling != Permitted || !listed || s.Validate(&f, c).Ruling == Undefined {
				t.Fatalf("%s: %+v, or %v, under %+v", name, j, c.Fields, f)
			}
		}
	}
}

func BenchmarkValidateWrite(b *testing.B) {
	s, f := NVMe(), writeFacts()
	c := correctCommand(&f)
	b.ReportAllocs()
	for b.Loop() {
		s.Validate(&f, c)
	}
}

func BenchmarkOutcome(b *testing.B) {
	s, f := NVMe(), writeFacts()
	permit := s.Validate(&f, correctCommand(&f)).Permit
	f.Progress = f.Len
	for b.Loop() {
		s.Outcome(permit, &f, 0)
	}
}
