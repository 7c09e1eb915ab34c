package check

import (
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// This part of the log check is for a log that takes batches. A staged record counts as logged only from the flush
// that follows it. Until then it is like a failed append: a crash may keep it or lose it.

func (c *logCheck) stage(record *trace.Record) {
	if len(c.staged) == 0 {
		c.number(record)
	} else if next := c.staged[len(c.staged)-1].Sequence + 1; record.Sequence != next {
		c.failNumber(record, next)
	}
	if record.Kind == trace.IntentRecord && !c.anyAppendFailed {
		c.awaitDoorbell(record)
	}
	c.staged = append(c.staged, appendedRecord{record, c.entry})
}

func (c *logCheck) onFlush(e *trace.LogFlush) {
	if c.batch.open && len(c.staged) > 0 && c.staged[0].Kind == trace.IntentRecord {
		if c.batch.flushes++; c.batch.flushes > 1 {
			c.fail(0, c.staged[0].entry, "the intents of a batch share one flush, yet these had another")
		}
	}
	if e.Failed {
		c.onFailure()
		return
	}
	// durable counts the staged records up to the last that must be synced.
	durable := 0
	for i, staged := range c.staged {
		if c.mustSync(staged.Record) {
			durable = i + 1
		}
	}
	syncs := min(durable, 1)
	if e.Syncs < syncs || e.Syncs > syncs && !e.Rotated {
		c.fail(0, noEntry, "a batch of %d records cost %d syncs, but sync policy %s gives it %d", len(c.staged), e.Syncs, c.setup.LogSync, syncs)
	}
	before := c.expected.count
	switch c.storeStaged(); {
	case e.Rotated: // the end of a segment is synced under every policy, and the batch's last records may be in the next
		c.expected.synced = before + durable
	case syncs > 0:
		c.expected.synced = c.expected.count
	}
}

func (c *logCheck) storeStaged() {
	for _, staged := range c.staged {
		c.store(staged.Record, staged.entry)
	}
	c.staged = c.staged[:0]
}

// doubtStaged is for when no flush can follow.
func (c *logCheck) doubtStaged() {
	for _, staged := range c.staged {
		c.failed = append(c.failed, c.expected.summarize(staged.Record, staged.entry))
	}
	c.staged = c.staged[:0]
}

// requireCarried is given the intents that were open after all that was appended. A cap may take none of them.
func (c *logCheck) requireCarried(e *trace.LogStored, stillOpen []openRecord) {
	for _, intent := range stillOpen {
		if e.Damage == "" && intent.sequence <= uint64(e.Earlier) && !slices.Contains(c.expected.openIntents, intent) {
			c.fail(0, noEntry, "intent %d is open, but went from the stored log with its segment", intent.sequence)
		}
	}
}

// requireFlushed is called at a doorbell.
func (c *logCheck) requireFlushed(intent appendedRecord) {
	if len(c.staged) > 0 && c.staged[0].entry <= intent.entry {
		c.fail(intent.Request, intent.entry, "a command of request %d reached the doorbell before its intent was flushed", intent.Request)
	}
}
