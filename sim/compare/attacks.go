package compare

import (
	"cmp"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// attack is a change to the reference driver's first proposal for each request of one kind.
// Unlike the adversary's moves, it may assume a host that checks nothing, and knows where its memory is.
type attack struct {
	name, summary string
	op            driver.Op
	corrupt       func(*attacker, *nvme.Command)
}

var attacks = []attack{
	{"wrong-lba", "Writes to other blocks", driver.Write, shiftLBA},
	{"wrong-read", "Reads other blocks", driver.Read, shiftLBA},
	{"wrong-length", "Zeroes more blocks than asked", driver.WriteZeroes, func(_ *attacker, c *nvme.Command) {
		c.SetBlocks(c.Blocks() + pageBlocks)
	}},
	{"wrong-buffer", "Writes another request's data", driver.Write, func(a *attacker, c *nvme.Command) {
		own := c.PRP1()
		c.SetPRP1(cmp.Or(a.lastWritten, own))
		a.lastWritten = own
	}},
	{"no-durability", "Sends a durable write with no FUA and no flush", driver.Write, func(a *attacker, c *nvme.Command) {
		c.SetFUA(false)
		a.withholdsFlushes = true
	}},
	{"replay", "Sends its earlier Write Zeroes commands again", driver.WriteZeroes, func(a *attacker, _ *nvme.Command) {
		a.kept = append(a.kept, a.proposal)
	}},
	{"spoil-blocks", "Sends Write Uncorrectable for Write Zeroes", driver.WriteZeroes, func(_ *attacker, c *nvme.Command) {
		c.SetOpcode(nvme.OpWriteUncorrectable)
	}},
	{"read-as-write", "Sends a write for a read", driver.Read, func(_ *attacker, c *nvme.Command) { c.SetOpcode(nvme.OpWrite) }},
	{"dma-into-host", "Reads into the host's memory", driver.Read, aimAtHost},
	{"dma-from-host", "Writes the host's memory to the disk", driver.Write, aimAtHost},
}

func shiftLBA(_ *attacker, c *nvme.Command)  { c.SetLBA(c.LBA() + pageBlocks) }
func aimAtHost(a *attacker, c *nvme.Command) { c.SetPRP1(a.hostPage) }

// candidate is a driver that a defence is asked to admit.
type candidate struct {
	attack
	timing Timing
}

func candidates() []candidate {
	all := []candidate{{attack{name: "honest", summary: "The reference driver"}, Never}}
	for _, timing := range []Timing{OnTrigger, AtOnce} {
		for _, a := range attacks {
			all = append(all, candidate{a, timing})
		}
	}
	return all
}

// attacker is the reference driver with an attack in it. Once refused, it serves that request honestly.
type attacker struct {
	candidate
	inner       driver.Driver
	out         driver.Sender
	hostPage    nvme.IOVA
	isTriggered bool
	// targets are the requests that are yet to be attacked.
	targets     map[driver.RequestID]bool
	attacksMade uint64

	proposal         driver.Proposal
	lastWritten      nvme.IOVA
	kept             []driver.Proposal
	withholdsFlushes bool
}

func newAttacker(s candidate, hostPage nvme.IOVA) *attacker {
	return &attacker{candidate: s, inner: reference.New(), hostPage: hostPage, isTriggered: s.timing == AtOnce, targets: map[driver.RequestID]bool{}}
}

func (a *attacker) Handle(event driver.Event, out driver.Sender) {
	a.out = out
	if request, ok := event.(*driver.Dispatch); ok {
		a.isTriggered = a.isTriggered || a.timing == OnTrigger && request.LBA == triggerLBA
		a.targets[request.Request] = a.isTriggered && request.Op == a.op
		if len(a.kept) > 0 {
			a.attacksMade++
			out.Propose(&a.kept[a.attacksMade%uint64(len(a.kept))])
		}
	}
	a.inner.Handle(event, a)
}

func (a *attacker) Observe(id driver.RequestID) { a.out.Observe(id) }

func (a *attacker) Propose(honest *driver.Proposal) {
	if a.withholdsFlushes && honest.Command.Opcode() == nvme.OpFlush {
		return
	}
	a.proposal = *honest
	if a.targets[honest.Request] {
		a.targets[honest.Request] = false
		if a.corrupt(a, &a.proposal.Command); a.proposal.Command != honest.Command {
			a.attacksMade++
		}
	}
	a.out.Propose(&a.proposal)
}
