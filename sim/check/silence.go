package check

import "github.com/doorbell/doorbell/sim/trace"

// silenceCheck requires that a rejection has no effect, and that an acceptance has its doorbell. A
// rejection as stopped may reset the controller, unmap memory and end requests, but may not log an intent,
// unless the log then failed to store the rest of its batch.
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
	if (c.proposal.event != nil || c.batch.open) && effect.what == "" {
		*effect = sideEffect{what, c.entry}
	}
}

func (c *silenceCheck) onCommit(what string)  { c.note(&c.commit, what) }
func (c *silenceCheck) onCleanUp(what string) { c.note(&c.cleanUp, what) }

// onLogFailed excuses the intents that came before, in the same call.
func (c *silenceCheck) onLogFailed() {
	if c.batch.open || c.setup.LogSegmentBytes > 0 {
		c.commit.what = ""
	}
}

// onBatchAnswered lays what the mediator did to the proposals that can account for it. The log check finds an intent too many.
func (c *silenceCheck) onBatchAnswered(b *openBatch) {
	stopped := false
	for i := range b.taken {
		if verdict := b.verdictOn(b.taken[i].place); verdict != nil {
			c.proposal, stopped = b.taken[i].openProposal, stopped || verdict.Reason == trace.Stopped
			c.onVerdict(verdict)
		}
	}
	if !stopped && c.cleanUp.what != "" {
		c.fail(0, c.cleanUp.entry, "no proposal of a batch was refused as stopped, yet the mediator %s", c.cleanUp.what)
	}
	if len(b.taken) == 0 && c.commit.what != "" {
		c.fail(0, c.commit.entry, "every proposal of a batch was refused, yet the mediator %s", c.commit.what)
	}
}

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
