package check

import "github.com/doorbell/doorbell/sim/trace"

// silenceCheck requires that a rejection has no effect, and that an acceptance has its doorbell. A
// rejection as stopped may reset the controller, unmap memory and end requests, but may not log an intent.
type silenceCheck struct {
	baseCheck
	// commit is the open proposal's first effect that no rejection may have, and cleanUp its first that a
	// fail-stop may have.
	commit, cleanUp sideEffect
}

type sideEffect struct {
	what  string
	entry int
}

func (c *silenceCheck) onPropose() { c.commit.what, c.cleanUp.what = "", "" }

func (c *silenceCheck) note(effect *sideEffect, what string) {
	if c.proposal.event != nil && effect.what == "" {
		*effect = sideEffect{what, c.entry}
	}
}

func (c *silenceCheck) onCommit(what string)  { c.note(&c.commit, what) }
func (c *silenceCheck) onCleanUp(what string) { c.note(&c.cleanUp, what) }

func (c *silenceCheck) onVerdict(e *trace.Verdict) {
	const rule = "a proposal was refused as %s, yet the mediator %s"
	switch p := &c.proposal; {
	case p.event == nil:
		c.fail(0, noEntry, "the verdict %s answers no proposal", e.Reason)
	case e.Reason == trace.Accepted:
		if p.doorbellEntry == noEntry {
			c.fail(p.requestID, noEntry, "a proposal was accepted, yet no command reached the doorbell")
		}
	case p.doorbellEntry != noEntry:
		c.fail(p.requestID, p.doorbellEntry, rule, e.Reason, "rang the doorbell")
	case c.commit.what != "":
		c.fail(p.requestID, c.commit.entry, rule, e.Reason, c.commit.what)
	case c.cleanUp.what != "" && e.Reason != trace.Stopped:
		c.fail(p.requestID, c.cleanUp.entry, rule, e.Reason, c.cleanUp.what)
	}
}

func (c *silenceCheck) onMemoryChanged(e *trace.MemoryChanged) {
	c.fail(c.proposal.requestID, noEntry, "a refused message changed memory that the device can see, at %#x", e.Address)
}
