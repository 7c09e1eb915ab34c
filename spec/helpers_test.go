package spec

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

// paperSpec is the WRITE clause as "Don't Trust the Code, Check Its Effects" prints it.
const paperSpec = `operation WRITE(lba, len, buf) -- kernel’s request
observe queue.free, dma.grant[buf]
permit op = WRITE -- fixed by request
lba = req.lba
len = req.len
dma = req.buf
slot in queue.free -- driver’s choice
outcome ok -> req.done
EIO -> req.failed, device unchanged
short(n) -> req.partial(n)
`

const opFlush, opWrite, opRead, opWriteZeroes, opDiscard = 0x00, 0x01, 0x02, 0x08, 0x09

var opcodeOf = [...]uint64{Read: opRead, Write: opWrite, Flush: opFlush, WriteZeroes: opWriteZeroes, Discard: opDiscard}

type fakeDMA struct {
	offsetBlocks                      uint64
	buffer, slotList, grant, anyGrant bool
}

func (d *fakeDMA) IsBuffer(offset uint64) bool { return d.buffer && offset == d.offsetBlocks }
func (d *fakeDMA) IsSlotList() bool            { return d.slotList }
func (d *fakeDMA) InGrant() bool               { return d.grant }
func (d *fakeDMA) InAnyGrant() bool            { return d.anyGrant }

func corpusSpec(t testing.TB, name string) string {
	return texttest.ReadFile(t, "../corpus/specs/"+name+".spec")
}

func compile(t testing.TB, source string) *Spec {
	s, err := Compile("test.spec", []byte(source))
	require.NoError(t, err)
	return s
}

// edit replaces the first of each old text, which must be there, with the new one after it.
func edit(t testing.TB, source string, oldNew ...string) string {
	for i := 0; i < len(oldNew); i += 2 {
		require.Contains(t, source, oldNew[i])
		source = strings.Replace(source, oldNew[i], oldNew[i+1], 1)
	}
	return source
}

func writeFacts() Facts {
	return Facts{Operation: Write, LBA: 100, Len: 8, AllFUA: true, FreeSlots: 0b100100, Namespace: 3, Capacity: 1000, Limit: 16, TrustFUA: true}
}

// correctCommand returns the command that a correct driver would propose next, in slot 2.
func correctCommand(f *Facts) *Command {
	dma := &fakeDMA{offsetBlocks: f.Progress, grant: true, anyGrant: true}
	c := &Command{DMA: dma}
	c.Fields[FieldSlot], c.Fields[FieldNSID] = 2, f.Namespace
	if f.Progress == f.Len {
		return c
	}
	c.Fields[FieldOp] = opcodeOf[f.Operation]
	c.Fields[FieldLBA], c.Fields[FieldLen] = f.LBA+f.Progress, min(f.Len-f.Progress, f.Limit)
	switch f.Operation {
	case Read, Write:
		c.Fields[FieldDMA], dma.buffer = 1, true
	case Discard:
		c.Fields[FieldDMA], c.Fields[FieldDeallocate], c.Fields[FieldRanges], dma.slotList = 1, 1, 1, true
	}
	return c
}

// pendingFacts draws the facts of a request that still needs a command.
func pendingFacts(r *rand.Rand) Facts {
	f := writeFacts()
	f.Operation, f.TrustFUA = Read+Operation(r.IntN(5)), r.IntN(2) == 0
	if f.Operation == Flush {
		f.LBA, f.Len = 0, 0
		return f
	}
	f.Capacity = []uint64{1000, 1 << 33, 1<<64 - 1}[r.IntN(3)]
	f.Len, f.Limit = 1+r.Uint64N(8), 1+r.Uint64N(8)
	f.LBA = []uint64{0, 100, f.Capacity - f.Len}[r.IntN(3)]
	f.Durable = (f.Operation == Write || f.Operation == WriteZeroes) && r.IntN(2) == 0
	if f.Len > f.Limit {
		f.Progress = r.Uint64N(f.Len)
	}
	if f.Durable && r.IntN(3) == 0 {
		f.Progress, f.AllFUA = f.Len, !f.TrustFUA && r.IntN(2) == 0
	}
	return f
}

// corruptedCommand returns the correct command with up to three things changed.
func corruptedCommand(r *rand.Rand, f *Facts) *Command {
	c := correctCommand(f)
	for range r.IntN(4) {
		field := &c.Fields[r.IntN(int(fieldCount))]
		*field = []uint64{0, 1, 2, 5, 8, 9, 256, 257, *field + 1, *field - 1, 1<<64 - 1, r.Uint64()}[r.IntN(12)]
	}
	if r.IntN(8) == 0 {
		c.DMA = &fakeDMA{r.Uint64N(3), r.IntN(2) == 0, r.IntN(2) == 0, r.IntN(2) == 0, r.IntN(2) == 0}
	}
	return c
}
