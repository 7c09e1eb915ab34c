package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// orderMaxPendingReads keeps the search for results linear. Up to this many
	// reads may wait for their results at once, on average, and all are judged.
	orderMaxPendingReads = 1024
	orderGaveUp          = "order did not judge every read: over 1,024 were waiting for their results at once"
	// orderShownVersions is how many of the allowed values a message lists.
	orderShownVersions = 4
)

// orderReply is the result of a read, fetched ahead of its time so that each piece
// is judged at its own place in doorbell order.
type orderReply struct {
	// result is nil when the read got none.
	result *trace.Result
	// entry is where the search ended, or zero before it.
	entry int
	// run is the run of the data that was judged last, and runOffset its first block.
	run       int
	runOffset trace.Blocks
}

func (c *blockChecker) fetchReply(id trace.RequestID, from int) orderReply {
	for at := from; at < len(c.trace.Entries) && c.lookahead > 0; at++ {
		c.lookahead--
		switch e := c.trace.Entries[at].Event.(type) {
		case *trace.Result:
			if e.Request == id {
				return orderReply{result: e, entry: at}
			}
		case *trace.Crash, *trace.PowerCut:
			return orderReply{entry: at}
		}
	}
	return orderReply{entry: len(c.trace.Entries)}
}

// judgeRead holds the data that a confirmed piece gave its client against the media.
func (c *blockChecker) judgeRead(b *blockCommand, r *blockRequest, at int) {
	reply := &r.reply
	if reply.entry == 0 {
		*reply = c.fetchReply(r.Request, at)
	}
	if reply.result == nil {
		return
	}
	report := func(misread media.Misread) { c.reportMisread(b, r, misread) }
	end := min(b.offset+b.blocks(), reply.result.Done)
	for offset := max(b.offset, reply.runOffset); offset < end && reply.run < len(reply.result.Data); {
		run := reply.result.Data[reply.run]
		into := offset - reply.runOffset
		if into >= run.Blocks {
			reply.run, reply.runOffset = reply.run+1, reply.runOffset+run.Blocks
			continue
		}
		span := media.NewSpan(b.span.First+trace.LBA(offset-b.offset), min(run.Blocks-into, end-offset))
		c.media.Read(span, media.ValueOf(run, span.First-trace.LBA(into)), b.doorbell, report)
		offset += trace.Blocks(span.End - span.First)
	}
}

func (c *blockChecker) reportMisread(b *blockCommand, r *blockRequest, misread media.Misread) {
	first, name := &c.order, Order
	rule := "a read returns what doorbell order and NVMe allow"
	entries := []int{b.doorbell, r.reply.entry}
	if misread.AfterCut {
		first, name = &c.durability, Durability
		rule = "after a power cut a block holds its last durable value, or what a later command could have left"
		entries = append(entries, c.lastCut)
	}
	if *first != nil {
		return
	}
	var message string
	if tear := misread.Tear; tear != nil {
		message = fmt.Sprintf("an interrupted write of up to %d blocks leaves all old or all new data: "+
			"request %d's write reached LBA %d but not LBA %d, as request %d's read shows",
			c.trace.Setup.AtomicBlocks, tear.Write.Writer, tear.Landed.LBA, tear.Missed.LBA, r.Request)
		entries = append(entries, tear.Write.Command, tear.Landed.Read, tear.Missed.Read)
	} else {
		shown := misread.Allowed[max(0, len(misread.Allowed)-orderShownVersions):]
		var allowed []string
		for _, version := range shown {
			allowed = append(allowed, orderDescribe(version.Value, misread.LBA))
			entries = append(entries, version.Command)
		}
		if more := len(misread.Allowed) - len(shown); more > 0 {
			allowed = append(allowed, fmt.Sprintf("one of %d more values", more))
		}
		message = fmt.Sprintf("%s: request %d read %s at LBA %d, which should hold %s", rule,
			r.Request, orderDescribe(misread.Seen, misread.LBA), misread.LBA, strings.Join(allowed, " or "))
	}
	*first = &Violation{Check: name, Request: r.Request, Message: message, Entries: orderEntries(entries...)}
}

func orderDescribe(value media.Value, at trace.LBA) string {
	switch {
	case value.Content == trace.Unknown:
		return "torn or foreign data"
	case value.Content == media.Anything:
		return "anything"
	case value.Content != trace.Stamp:
		return value.Content.String()
	case value.Shift != 0:
		return fmt.Sprintf("request %d's data for LBA %d", value.Writer, at+value.Shift)
	}
	return fmt.Sprintf("request %d's data", value.Writer)
}

// orderEntries sorts entries, and leaves out repeats and the negative ones, which name none.
func orderEntries(entries ...int) []int {
	entries = slices.DeleteFunc(entries, func(entry int) bool { return entry < 0 })
	slices.Sort(entries)
	return slices.Compact(entries)
}
