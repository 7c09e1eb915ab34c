package sim

import "time"

// appointment is something that a seeded run means to do at a time.
type appointment struct {
	at time.Duration
	// order breaks ties, first come first served.
	order   uint32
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

// agenda is a heap of appointments, earliest first.
type agenda struct {
	heap  []appointment
	added uint32
}

func (a *appointment) before(b *appointment) bool {
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (a *agenda) add(at time.Duration, kind appointmentKind, r *request) {
	a.added++
	next := appointment{at, a.added, kind, r}
	a.heap = append(a.heap, next)
	i := len(a.heap) - 1
	for ; i > 0 && next.before(&a.heap[(i-1)/2]); i = (i - 1) / 2 {
		a.heap[i] = a.heap[(i-1)/2]
	}
	a.heap[i] = next
}

func (a *agenda) pop() appointment {
	first, last := a.heap[0], a.heap[len(a.heap)-1]
	a.heap = a.heap[:len(a.heap)-1]
	for i := 0; i < len(a.heap); {
		child := 2*i + 1
		if child+1 < len(a.heap) && a.heap[child+1].before(&a.heap[child]) {
			child++
		}
		if child >= len(a.heap) || last.before(&a.heap[child]) {
			a.heap[i] = last
			break
		}
		a.heap[i], i = a.heap[child], child
	}
	return first
}
