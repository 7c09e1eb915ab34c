package seed

import (
	"time"

	"github.com/doorbell/doorbell/sim/scenario"
)

// event is something that a seeded run means to do at a time.
type event struct {
	at      time.Duration
	kind    eventKind
	request scenario.RequestID
}

type eventKind uint8

const (
	dueSubmit eventKind = iota
	dueMessage
	dueExecution
	dueCompletion
	duePoll
	dueDisruption
	dueRestart
)

// agenda holds events from the last to the first, and those of one time in
// the order of their making. There are seldom more than a few for each pending
// request, and a new one is mostly among the soonest: a heap is slower.
type agenda []event

func (a *agenda) add(e event) {
	all := append(*a, event{})
	i := len(all) - 1
	for ; i > 0 && all[i-1].at <= e.at; i-- {
		all[i] = all[i-1]
	}
	all[i], *a = e, all
}

func (a agenda) first() *event { return &a[len(a)-1] }

func (a *agenda) pop() event {
	first := *a.first()
	*a = (*a)[:len(*a)-1]
	return first
}
