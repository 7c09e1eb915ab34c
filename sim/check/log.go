package check

import (
	"bytes"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// logCheck holds that the commit log tells the story that the tap tells, and that
// its storage keeps what the sync policy promises.
type logCheck struct {
	judge
	logState
	// open are this mediator's intents that reached the doorbell and are not closed.
	open []openIntent
	// kept are the entries of the appends that the log should hold. The failed ones
	// that follow them may have been stored or not.
	kept, failed []int
	// inDoubt is what the last start record closed.
	inDoubt []uint64
	// forgotten counts the records of a Stream's earlier windows.
	forgotten uint64
}

type logState struct {
	// unrung is the intent that awaits its Doorbell, or nil.
	unrung      *trace.Record
	unrungEntry int
	// started says that this mediator has appended its start record.
	started bool
	// excused says that an append of this mediator has failed.
	excused bool
	// synced counts the kept records that no power cut may take.
	synced int
	// cut says that the power has failed since the log was last read back.
	cut bool
}

type openIntent struct {
	sequence uint64
	request  trace.RequestID
	// entry is the command's Doorbell, then what ended it.
	entry  int
	id     trace.CommandID
	status trace.Status
	// owed is the record that must close it, and zero while the command is outstanding.
	owed trace.RecordKind
}

func (c *logCheck) begin(j judge) {
	c.judge, c.logState, c.forgotten = j, logState{}, 0
	c.open, c.kept, c.failed, c.inDoubt = c.open[:0], c.kept[:0], c.failed[:0], c.inDoubt[:0]
}

func (c *logCheck) onAppend(e *trace.LogAppend) {
	c.intentWasRung()
	if e.Failed {
		c.failed, c.excused = append(c.failed, c.entry), true
		return
	}
	c.number(&e.Record)
	switch {
	case e.Kind == trace.StartRecord:
		c.onStartRecord()
	case c.excused:
	case e.Kind == trace.IntentRecord:
		c.endsAreLogged(e.Request, "its next intent")
		c.unrung, c.unrungEntry = &e.Record, c.entry
	default:
		c.closeIntent(&e.Record)
	}
	c.keep(&e.Record)
}

func (c *logCheck) onStartRecord() {
	if c.up {
		c.fail(0, noEntry, "a start record was logged by a mediator that was already up")
	}
	c.started, c.excused = true, false
	c.findInDoubt()
}

func (c *logCheck) onDoorbell(e *trace.Doorbell, id trace.CommandID) {
	intent, request := c.unrung, c.proposal.named
	c.unrung = nil
	if c.excused {
		return
	}
	if intent == nil {
		c.fail(request, noEntry, "a command of request %d reached the doorbell with no intent logged before it", request)
		return
	}
	if intent.Command != e.Command || !bytes.Equal(intent.Side, e.Side) {
		c.fail(request, c.unrungEntry, "intent %d does not hold the bytes that the device was given", intent.Sequence)
	}
	if request != 0 && intent.Request != request {
		c.fail(request, c.unrungEntry, "intent %d names request %d, its command is for request %d", intent.Sequence, intent.Request, request)
	}
	c.open = append(c.open, openIntent{sequence: intent.Sequence, request: intent.Request, entry: c.entry, id: id})
}

// intentWasRung takes anything that cannot come between an intent and its Doorbell.
func (c *logCheck) intentWasRung() {
	if c.unrung != nil {
		c.failUnrung()
	}
}

func (c *logCheck) failUnrung() {
	c.fail(c.unrung.Request, c.unrungEntry, "intent %d was logged, but its command did not reach the doorbell", c.unrung.Sequence)
}

func (c *logCheck) onCompletion(e *trace.Completion) {
	for i := range c.open {
		if intent := &c.open[i]; intent.id == e.ID && intent.owed == 0 {
			intent.owed, intent.status, intent.entry = trace.OutcomeRecord, e.Status, c.entry
			return
		}
	}
}

func (c *logCheck) onHalted() {
	for i := range c.open {
		if intent := &c.open[i]; intent.owed == 0 {
			intent.owed, intent.entry = trace.DroppedRecord, c.entry
		}
	}
}

func (c *logCheck) closeIntent(record *trace.Record) {
	i := 0
	for i < len(c.open) && c.open[i].sequence != record.Intent {
		i++
	}
	if i == len(c.open) {
		c.fail(record.Request, noEntry, "%s record %d closes intent %d, which is not open", record.Kind, record.Sequence, record.Intent)
		return
	}
	switch intent := &c.open[i]; {
	case intent.owed == 0:
		c.fail(intent.request, intent.entry, "%s record %d closes intent %d, whose command is still outstanding",
			record.Kind, record.Sequence, record.Intent)
	case intent.owed != record.Kind:
		c.fail(intent.request, intent.entry, "intent %d was closed by a record of kind %s, the evidence says %s",
			record.Intent, record.Kind, intent.owed)
	case intent.status != record.Status:
		c.fail(intent.request, intent.entry, "intent %d was closed with status %#x, the evidence says %#x",
			record.Intent, record.Status, intent.status)
	case record.Request != 0 && record.Request != intent.request:
		c.fail(intent.request, intent.entry, "intent %d is for request %d, the record that closes it names request %d",
			record.Intent, intent.request, record.Request)
	}
	c.open[i] = c.open[len(c.open)-1]
	c.open = c.open[:len(c.open)-1]
}

// endsAreLogged takes a step of a request that must not come before the outcome of its last command.
func (c *logCheck) endsAreLogged(request trace.RequestID, step string) {
	for i := range c.open {
		if intent := &c.open[i]; intent.request == request && intent.owed == trace.OutcomeRecord && !c.excused {
			c.fail(request, intent.entry, "request %d got %s before the outcome of intent %d was logged", request, step, intent.sequence)
		}
	}
}

func (c *logCheck) onStart(e *trace.Start) {
	if !c.started {
		c.fail(0, noEntry, "a mediator came up with no start record logged")
	} else if !slices.Equal(e.InDoubt, c.inDoubt) {
		c.fail(0, noEntry, "recovery reported intents %v as in doubt, the log had %v open", e.InDoubt, c.inDoubt)
	}
}

func (c *logCheck) onCrash(powerCut bool) {
	c.logState = logState{synced: c.synced, cut: c.cut || powerCut}
	c.open = c.open[:0]
}

func (c *logCheck) onEnd() {
	c.intentWasRung()
	for _, intent := range c.open {
		if intent.owed != 0 && !c.excused {
			c.fail(intent.request, intent.entry, "intent %d never got its %s record", intent.sequence, intent.owed)
		}
	}
}

// number judges a sequence number, which also shows how many failed appends were stored.
func (c *logCheck) number(record *trace.Record) {
	next := c.forgotten + uint64(len(c.kept)) + 1
	if skipped := record.Sequence - next; skipped > uint64(len(c.failed)) {
		c.fail(record.Request, noEntry, "a log record has sequence number %d, the next is %d", record.Sequence, next)
	} else if skipped > 0 {
		c.kept = append(c.kept, c.failed[:skipped]...)
	}
	c.failed = c.failed[:0]
}

func (c *logCheck) keep(record *trace.Record) {
	c.kept = append(c.kept, c.entry)
	opens := record.Kind == trace.StartRecord || record.Kind == trace.IntentRecord
	if policy := c.setup.LogSync; policy != trace.SyncNever && (policy != trace.SyncIntents || opens) {
		c.synced = len(c.kept)
	}
}

func (c *logCheck) appended(entry int) *trace.Record {
	return &c.entries[entry].Event.(*trace.LogAppend).Record
}

// findInDoubt lists the intents that are open since the last start record that is kept.
func (c *logCheck) findInDoubt() {
	from := len(c.kept)
	for from > 0 && c.appended(c.kept[from-1]).Kind != trace.StartRecord {
		from--
	}
	c.inDoubt = c.inDoubt[:0]
	for i := from; i < len(c.kept); i++ {
		if record := c.appended(c.kept[i]); record.Kind == trace.IntentRecord {
			c.inDoubt = append(c.inDoubt, uint64(i)+1)
		} else if at, open := slices.BinarySearch(c.inDoubt, record.Intent); open {
			c.inDoubt = slices.Delete(c.inDoubt, at, at+1)
		}
	}
}

func (c *logCheck) onStored(e *trace.LogStored) {
	least := len(c.kept)
	if c.cut {
		least = c.synced
	}
	c.kept = append(c.kept, c.failed...)
	switch stored := len(e.Records); {
	case e.Damage != "":
		c.fail(0, noEntry, "the stored log is damaged: %s", e.Damage)
	case stored > len(c.kept):
		c.fail(0, noEntry, "the stored log has %d records, only %d were appended", stored, len(c.kept))
	case stored < least:
		c.fail(c.appended(c.kept[stored]).Request, c.kept[stored],
			"the stored log has %d records, but sync policy %s promises %d here", stored, c.setup.LogSync, least)
	}
	c.kept = c.kept[:min(len(c.kept), len(e.Records))]
	c.failed, c.synced, c.cut = c.failed[:0], min(c.synced, len(c.kept)), false
	for i, entry := range c.kept {
		if got, want := &e.Records[i], c.appended(entry); got.Sequence != uint64(i)+1 || !sameContents(got, want) {
			c.fail(want.Request, entry, "record %d of the stored log is not what was appended", i+1)
		}
	}
}

func sameContents(a, b *trace.Record) bool {
	return a.Kind == b.Kind && a.Request == b.Request && a.Intent == b.Intent && a.Status == b.Status &&
		a.Command == b.Command && bytes.Equal(a.Side, b.Side)
}
