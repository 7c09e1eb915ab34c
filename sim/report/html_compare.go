package report

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

const maxComparisons = 2

// comparison sets a request beside one of its commands. It explains; the checks judge.
type comparison struct {
	Request trace.RequestID
	// Heading says how far the command got. It is empty when there was none.
	Heading string
	Fields  []field
}

type field struct {
	Name, Asked, Sent string
	Differs           bool
}

// compare takes the request that suffered, and the latest other that is cited.
func compare(t *trace.Trace, v check.Violation, violating int) (comparisons []comparison) {
	requests := []trace.RequestID{v.Request}
	for _, entry := range slices.Backward(v.Entries) {
		if other := requestAt(t, entry); other != 0 && !slices.Contains(requests, other) {
			requests = append(requests, other)
		}
	}
	for _, request := range firstOf(requests, maxComparisons).Items {
		if a := findAttempt(t, request, v.Entries, violating); a.submit != nil {
			unearned := v.Check == check.Durability && v.Blame == check.BlameMediator && request == v.Request
			comparisons = append(comparisons, comparison{request, a.heading, a.fields(&t.Setup, unearned)})
		}
	}
	return comparisons
}

// requestAt names the request of a Submit, or of a Doorbell by its proposal's token. It is zero for any other entry.
func requestAt(t *trace.Trace, entry int) trace.RequestID {
	if submit, ok := t.Entries[entry].Event.(*trace.Submit); ok {
		return submit.Request
	}
	_, rung := t.Entries[entry].Event.(*trace.Doorbell)
	var proposal *trace.Propose
	for ; rung && entry >= 0; entry-- {
		switch e := t.Entries[entry].Event.(type) {
		case *trace.Verdict:
			rung = proposal != nil
		case *trace.Propose:
			proposal = cmp.Or(proposal, e)
		case *trace.Observe:
			if proposal != nil && e.Token == proposal.Token {
				return e.Request
			}
		}
	}
	return 0
}

// attempt is a command, and its request as it then stood.
type attempt struct {
	submit  *trace.Submit
	maps    []*trace.Map
	done    trace.Blocks
	heading string
	command *sentCommand
}

// findAttempt picks the request's last command or proposal that is cited, or else its last command up to an entry.
func findAttempt(t *trace.Trace, request trace.RequestID, cited []int, until int) attempt {
	var now, last, chosen attempt
	tokens, proposing := map[trace.Token]bool{}, false
	var outstanding *sentCommand
	for entry := 0; entry <= until; entry++ {
		now.command = nil
		switch e := t.Entries[entry].Event.(type) {
		case *trace.Submit:
			if e.Request == request {
				now.submit = e
			}
		case *trace.Map:
			if e.Request == request {
				now.maps = append(now.maps, e)
			}
		case *trace.Observe:
			if e.Request == request && e.Reason == trace.Accepted {
				tokens[e.Token] = true
			}
		case *trace.Propose:
			if proposing = tokens[e.Token]; proposing {
				now.heading, now.command = "Proposed by the driver", decodeCommand(&e.Command, e.Side)
			}
		case *trace.Verdict, *trace.Crash, *trace.PowerCut:
			proposing = false
		case *trace.Doorbell:
			if proposing {
				now.heading, now.command = "Sent to the device", decodeCommand(&e.Command, e.Side)
				outstanding, last = now.command, now
			}
		case *trace.Completion:
			if outstanding != nil && outstanding.id == e.ID {
				if e.Status == 0 {
					now.done += outstanding.blocks
				}
				outstanding = nil
			}
		}
		if now.command != nil && slices.Contains(cited, entry) {
			chosen = now
		}
	}
	switch {
	case chosen.command != nil:
		return chosen
	case last.command != nil:
		return last
	}
	return attempt{submit: now.submit, maps: now.maps}
}

// sentCommand is a raw command, by field. An unknown opcode has no op, and a write's layout.
type sentCommand struct {
	op         trace.Op
	opcode     uint64
	id         trace.CommandID
	namespace  uint64
	lba        trace.LBA
	blocks     trace.Blocks
	fua        bool
	prp1, prp2 uint64
	// rest names the bits that are set in no field.
	rest []string
}

var opOfOpcode = map[uint64]trace.Op{0x00: trace.Flush, 0x01: trace.Write, 0x02: trace.Read, 0x08: trace.WriteZeroes, 0x09: trace.Discard}

func decodeCommand(original *trace.Command, side []byte) *sentCommand {
	raw := *original
	take := func(atByte, bytes int) uint64 {
		var word [8]byte
		copy(word[:], raw[atByte:atByte+bytes])
		clear(raw[atByte : atByte+bytes])
		return binary.LittleEndian.Uint64(word[:])
	}
	c := &sentCommand{opcode: take(0, 1), id: trace.CommandID(take(2, 2)), namespace: take(4, 4), prp1: take(24, 8), prp2: take(32, 8)}
	switch c.op = opOfOpcode[c.opcode]; c.op {
	case trace.Flush:
	case trace.Discard:
		const rangeBytes, deallocate = 16, 0x04
		for i := min(int(take(40, 1)), len(side)/rangeBytes-1); i >= 0; i-- {
			c.blocks += trace.Blocks(binary.LittleEndian.Uint32(side[i*rangeBytes+4:]))
			c.lba = trace.LBA(binary.LittleEndian.Uint64(side[i*rangeBytes+8:]))
		}
		raw[44] &^= deallocate
	default:
		const fua = 0x40
		c.lba, c.blocks, c.fua = trace.LBA(take(40, 8)), trace.Blocks(take(48, 2)+1), raw[51]&fua != 0
		raw[51] &^= fua
	}
	for dword := range len(raw) / 4 {
		if bits := take(4*dword, 4); bits != 0 {
			c.rest = append(c.rest, fmt.Sprintf("dword%d=%#x", dword, bits))
		}
	}
	return c
}

// fields lists the rows. Unearned says that the request was acknowledged before it was durable.
func (a attempt) fields(setup *trace.Setup, unearned bool) []field {
	r, c := a.submit, cmp.Or(a.command, new(sentCommand))
	sentOp := fmt.Sprintf("opcode %#02x", c.opcode)
	if c.op != 0 {
		sentOp = c.op.String()
	}
	closingFlush := c.op == trace.Flush && r.Durable && a.done >= r.Blocks
	fields := []field{
		{"Operation", r.Op.String() + when(closingFlush, ", then a flush"), sentOp, c.op != r.Op && !closingFlush},
		equalField("Namespace", "%d", uint64(setup.Namespace), c.namespace),
	}
	if r.Op != trace.Flush && c.op != trace.Flush {
		fields = append(fields, a.rangeFields(setup, c)...)
	}
	if r.Op == trace.Write || r.Op == trace.WriteZeroes || c.fua {
		asked, sent := cmp.Or(when(r.Durable, "FUA, or a flush after"), "not asked for"), cmp.Or(when(c.fua, "FUA"), when(closingFlush, "a flush"), "no FUA")
		fields = append(fields, field{"Durability", asked, sent + when(unearned, ", and no flush in time"), unearned || c.fua && !r.Durable})
	}
	if (r.Op == trace.Read || r.Op == trace.Write) && c.op != trace.Flush {
		fields = append(fields, a.pointerFields(setup, c)...)
	}
	fields = append(fields, field{"Other bits", "none", cmp.Or(strings.Join(c.rest, " "), "none"), len(c.rest) > 0})
	for i := 0; a.command == nil && i < len(fields); i++ {
		fields[i].Sent, fields[i].Differs = "", false
	}
	return fields
}

func equalField(name, format string, asked, sent uint64) field {
	return field{name, fmt.Sprintf(format, asked), fmt.Sprintf(format, sent), asked != sent}
}

func (a attempt) rangeFields(setup *trace.Setup, c *sentCommand) []field {
	r, limit := a.submit, setup.MaxTransfer
	switch r.Op {
	case trace.WriteZeroes:
		limit = setup.MaxZeroes
	case trace.Discard:
		limit = setup.MaxDiscard
	}
	lba := equalField("LBA", "%d", uint64(r.LBA)+uint64(a.done), uint64(c.lba))
	lba.Asked += when(a.done > 0, fmt.Sprintf(" (%d + %d done)", r.LBA, a.done))
	blocks := equalField("Blocks", "%d", uint64(r.Blocks), uint64(c.blocks))
	if most := min(r.Blocks-min(a.done, r.Blocks), limit); r.Blocks > limit {
		blocks.Asked, blocks.Differs = fmt.Sprintf("up to %d (a piece of %d)", most, r.Blocks), c.blocks > most
	}
	return []field{lba, blocks}
}

func (a attempt) pointerFields(setup *trace.Setup, c *sentCommand) []field {
	blockBytes := uint64(setup.BlockBytes)
	from := uint64(a.submit.OffsetBytes) + uint64(a.done)*blockBytes
	end, second := from+uint64(cmp.Or(c.blocks, a.submit.Blocks))*blockBytes, (from/trace.PageBytes+1)*trace.PageBytes
	prp2 := equalField("PRP2", "%#x", 0, c.prp2)
	if end > second+trace.PageBytes {
		prp2.Asked, prp2.Differs = "a list of its pages", c.prp2 == 0
	} else if end > second {
		prp2 = a.pointerField("PRP2", second, c.prp2)
	}
	return []field{a.pointerField("PRP1", from, c.prp1), prp2}
}

func (a attempt) pointerField(name string, offsetBytes, sent uint64) field {
	for _, m := range slices.Backward(a.maps) {
		if within := offsetBytes - uint64(m.FirstPage)*trace.PageBytes; within < uint64(m.Pages)*trace.PageBytes {
			return equalField(name, "%#x", uint64(m.Address)+within, sent)
		}
	}
	return field{name, "not mapped", fmt.Sprintf("%#x", sent), true}
}
