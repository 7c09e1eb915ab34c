package check

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

const blockWriteFault trace.Status = 0x280

// blockScript writes the part of a trace that the data checks read.
type blockScript struct {
	trace.Trace
	requests trace.RequestID
	commands trace.CommandID
}

func newBlockScript() *blockScript {
	return &blockScript{Trace: trace.Trace{Setup: trace.Setup{
		Namespace: 1, BlockBytes: 512, Capacity: 1 << 40, AtomicBlocks: 4,
		VolatileCache: true, TrustFUA: true, Deallocated: trace.Zeros, Initial: trace.Zeros,
	}}}
}

func (s *blockScript) add(events ...trace.Event) {
	for _, event := range events {
		s.Add(0, event)
	}
}

func (s *blockScript) submit(op trace.Op, lba trace.LBA, blocks trace.Blocks) *trace.Submit {
	s.requests++
	r := &trace.Submit{Request: s.requests, Op: op, LBA: lba, Blocks: blocks}
	s.add(r)
	return r
}

func (s *blockScript) submitDurable(op trace.Op, lba trace.LBA, blocks trace.Blocks) *trace.Submit {
	r := s.submit(op, lba, blocks)
	r.Durable = true
	return r
}

// ring sends a command under a fresh token of a request.
func (s *blockScript) ring(r *trace.Submit, op trace.Op, lba trace.LBA, blocks trace.Blocks, fua bool) *trace.Doorbell {
	s.commands++
	d := new(trace.Doorbell)
	d.Command[0] = [...]byte{trace.Read: 2, trace.Write: 1, trace.Flush: 0, trace.WriteZeroes: 8, trace.Discard: 9}[op]
	binary.LittleEndian.PutUint16(d.Command[2:], uint16(s.commands))
	d.Command[4] = 1
	switch op {
	case trace.Flush:
	case trace.Discard:
		for blocks > 0 {
			n := min(blocks, 1<<31)
			d.Side = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(d.Side, uint64(n)<<32), uint64(lba))
			lba, blocks = lba+trace.LBA(n), blocks-n
		}
		d.Command[40], d.Command[44] = byte(len(d.Side)/16-1), 4
	default:
		binary.LittleEndian.PutUint64(d.Command[40:], uint64(lba))
		binary.LittleEndian.PutUint16(d.Command[48:], uint16(blocks-1))
		if fua {
			d.Command[51] = 0x40
		}
	}
	var token trace.Token
	binary.LittleEndian.PutUint64(token[:], uint64(len(s.Entries)))
	s.add(&trace.Observe{Request: r.Request, Token: token}, &trace.Propose{Token: token}, d, &trace.Verdict{})
	return d
}

// send rings the one command that does a request, without FUA.
func (s *blockScript) send(r *trace.Submit) *trace.Doorbell {
	return s.ring(r, r.Op, r.LBA, r.Blocks, false)
}

func (s *blockScript) sendFUA(r *trace.Submit) *trace.Doorbell {
	return s.ring(r, r.Op, r.LBA, r.Blocks, true)
}

func (s *blockScript) sendFlush(r *trace.Submit) *trace.Doorbell {
	return s.ring(r, trace.Flush, 0, 0, false)
}

func (s *blockScript) complete(d *trace.Doorbell, status trace.Status) {
	s.add(&trace.Completion{ID: trace.CommandID(binary.LittleEndian.Uint16(d.Command[2:])), Status: status})
}

func (s *blockScript) confirm(d *trace.Doorbell) { s.complete(d, 0) }

func (s *blockScript) ok(r *trace.Submit, data ...trace.Run) {
	s.add(&trace.Result{Request: r.Request, Outcome: trace.OK, Done: r.Blocks, Data: data})
}

func (s *blockScript) end(r *trace.Submit, outcome trace.Outcome, done trace.Blocks) {
	s.add(&trace.Result{Request: r.Request, Outcome: outcome, Done: done})
}

// do is a whole request that succeeds.
func (s *blockScript) do(op trace.Op, lba trace.LBA, blocks trace.Blocks, data ...trace.Run) *trace.Submit {
	r := s.submit(op, lba, blocks)
	s.confirm(s.send(r))
	s.ok(r, data...)
	return r
}

// fail is a whole request that the device fails.
func (s *blockScript) fail(op trace.Op, lba trace.LBA, blocks trace.Blocks) *trace.Submit {
	r := s.submit(op, lba, blocks)
	s.complete(s.send(r), blockWriteFault)
	s.end(r, trace.Failed, 0)
	return r
}

func (s *blockScript) write(lba trace.LBA, blocks trace.Blocks) *trace.Submit {
	return s.do(trace.Write, lba, blocks)
}

func (s *blockScript) writeFUA(lba trace.LBA, blocks trace.Blocks) *trace.Submit {
	r := s.submitDurable(trace.Write, lba, blocks)
	s.confirm(s.sendFUA(r))
	s.ok(r)
	return r
}

func (s *blockScript) flush() { s.do(trace.Flush, 0, 0) }

func (s *blockScript) cut() { s.add(&trace.PowerCut{}, &trace.Halted{}, &trace.Start{}) }

func (s *blockScript) restart() { s.add(&trace.Crash{}, &trace.Halted{}, &trace.Start{}) }

func (s *blockScript) read(lba trace.LBA, data ...trace.Run) {
	var blocks trace.Blocks
	for _, run := range data {
		blocks += run.Blocks
	}
	s.do(trace.Read, lba, blocks, data...)
}

func blockStamps(w *trace.Submit, lba trace.LBA, blocks trace.Blocks) trace.Run {
	return trace.Run{Blocks: blocks, Content: trace.Stamp, Writer: w.Request, LBA: lba}
}

func blockData(w *trace.Submit) trace.Run { return blockStamps(w, w.LBA, w.Blocks) }

func blockZeros(n trace.Blocks) trace.Run { return trace.Run{Blocks: n, Content: trace.Zeros} }
func blockOnes(n trace.Blocks) trace.Run  { return trace.Run{Blocks: n, Content: trace.Ones} }
func blockTorn(n trace.Blocks) trace.Run  { return trace.Run{Blocks: n, Content: trace.Unknown} }

// blockPick chooses between what breaks a rule and its near miss.
func blockPick[T any](bad bool, breach, nearMiss T) T {
	if bad {
		return breach
	}
	return nearMiss
}

// blockRule is a trace that exactly the named checks refuse when bad, and none otherwise.
type blockRule struct {
	name    string
	refused []Name
	script  func(s *blockScript, bad bool)
}

func blockRunRules(t *testing.T, rules []blockRule) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			for _, bad := range []bool{false, true} {
				s := newBlockScript()
				rule.script(s, bad)
				violations := blockViolations(t, new(Checker), &s.Trace)
				var refused []Name
				for _, v := range violations {
					refused = append(refused, v.Check)
					assert.NotZero(t, v.Request)
					assert.True(t, len(v.Entries) > 0 && slices.IsSorted(v.Entries), "entries %v", v.Entries)
				}
				assert.ElementsMatch(t, blockPick(bad, rule.refused, nil), refused, "bad: %v, %+v", bad, violations)
			}
		})
	}
}

// recordAll begins a run and records a whole trace.
func recordAll(c *Checker, run *trace.Trace, options Options, custom ...Custom) *Checker {
	c.Begin(&run.Setup, options, custom...)
	for _, entry := range run.Entries {
		c.Record(entry)
	}
	return c
}

// blockViolations returns what order, durability and linearizability find, before blame is settled.
// On a run long enough for it to matter, they must find as much in flat memory.
func blockViolations(t testing.TB, c *Checker, run *trace.Trace) []Violation {
	found := blockViolationsWith(t, c, run, Options{})
	if len(run.Entries) > wholeCalls {
		flat := blockViolationsWith(t, c, run, Options{FlatMemory: true})
		require.True(t, slices.EqualFunc(found, flat, func(a, b Violation) bool { return a.Check == b.Check }), "%+v, and in flat memory %+v", found, flat)
	}
	return found
}

func blockViolationsWith(t testing.TB, c *Checker, run *trace.Trace, options Options) []Violation {
	order, durability := recordAll(c, run, options).blocks.violations()
	linearizability, gaveUp := c.linearizability.verdict()
	require.Empty(t, gaveUp)
	var report Report
	report.add([]*Violation{order, durability, linearizability}, 0)
	return report.Violations
}

func linearizabilityOf(c *Checker, run *trace.Trace, budget int) (violation *Violation, gaveUp string) {
	return recordAll(c, run, Options{LinearizabilityBudget: budget}).linearizability.verdict()
}
