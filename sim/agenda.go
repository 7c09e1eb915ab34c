package sim

import "time"

// appointment is something that a seeded run means to do at a time.
type appointment struct {
	at      time.Duration
	kind    appointmentKind
	request *request
}

type appointmentKind uint8

const (
	dueSubmit appointmentKind = iota
	dueMessage
	dueExecution
	dueCompletion
	duePoll
	dueUpset
	dueRestart
)

// agenda holds appointments from the last to the first, and those of one time in
// the order of their making. There are seldom more than a few for each pending
// request, and a new one is mostly among the soonest: a heap is slower.
type agenda []appointment

func (a *agenda) add(at time.Duration, kind appointmentKind, r *request) {
	all := append(*a, appointment{})
	i := len(all) - 1
	for ; i > 0 && all[i-1].at <= at; i-- {
		all[i] = all[i-1]
	}
	all[i], *a = appointment{at, kind, r}, all
}

func (a agenda) first() *appointment { return &a[len(a)-1] }

func (a *agenda) pop() appointment {
	first := *a.first()
	*a = (*a)[:len(*a)-1]
	return first
}
