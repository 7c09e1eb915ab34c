package devicetest

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// Evidence is what the maker of a device needs to follow a breach up.
type Evidence struct {
	// Clause is zero if it is the Bus that failed, and not the controller.
	Clause Clause
	// Exchanges are in the order that they were sent, and the breach showed in the last. Those
	// before it put the data there. There are none if it showed in a register or a reset.
	Exchanges []Exchange
}

// Exchange is a command and its completion, as they stood in the queues.
type Exchange struct {
	// Command is nil for a completion that answers none, and Completion for a command that got none.
	Command    *nvme.Command
	Completion *nvme.Completion
	IsAdmin    bool
}

// breach ends the case for the reason that it tests, as shown by the exchanges.
func (h *harness) breach(shown []*Exchange, format string, values ...any) {
	h.breachOf(h.clause, shown, format, values...)
}

// breachOf is for a breach that any case may come upon.
func (h *harness) breachOf(clause Clause, shown []*Exchange, format string, values ...any) {
	if h.ended() {
		return
	}
	h.end(Breach, format, values...)
	h.result.Evidence = &Evidence{Clause: clause}
	for _, exchange := range shown {
		h.result.Evidence.Exchanges = append(h.result.Evidence.Exchanges, *exchange)
	}
}

// breachOfCommand is for a command that failed or never completed.
func (h *harness) breachOfCommand(sent *Exchange, format string, values ...any) {
	clause := cmp.Or(commandClauses[sent.Command.Opcode()], h.clause)
	if sent.IsAdmin {
		clause = identifyClause
	}
	h.breachOf(clause, []*Exchange{sent}, format, values...)
}

// latest returns the case's last exchange, if it has had any.
func (h *harness) latest() []*Exchange { return h.sent[max(len(h.sent)-1, 0):] }

// historyOf returns the last read of a block, and before it the commands that explain what it should
// have returned: the last to write that block, and the last of any kind that was not a read.
func (h *harness) historyOf(lba nvme.LBA) (history []*Exchange) {
	var hasRead, hasOther, hasWrite bool
	for _, sent := range slices.Backward(h.sent) {
		c := sent.Command
		covers := c.LBA() <= lba && nvme.Blocks(lba-c.LBA()) < c.Blocks()
		isRead, writes := c.Opcode() == nvme.OpRead, covers && (c.Opcode() == nvme.OpWrite || c.Opcode() == nvme.OpWriteZeroes)
		if !sent.IsAdmin && (isRead && covers && !hasRead || !isRead && !hasOther || writes && !hasWrite) {
			history = append(history, sent)
			hasRead, hasOther, hasWrite = hasRead || isRead, hasOther || !isRead, hasWrite || writes
		}
	}
	slices.Reverse(history)
	return history
}
