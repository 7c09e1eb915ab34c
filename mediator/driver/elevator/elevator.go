// Package elevator is an honest driver that serves requests in rising order of LBA, and then
// starts again from the lowest.
//
// It takes the highest free slot, cuts large requests at odd places, and discards in several
// ranges. A durable request gets FUA if it is one command, and a flush if it is several. Stored
// scenarios depend on these choices, so they never change.
package elevator

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// New returns a driver that has seen no event.
func New() driver.Driver { return &elevator{} }

type phase uint8

const (
	parked    phase = iota // waits for its turn
	observing              // waits for an observation
	proposing              // waits for a verdict
	inDevice               // waits for its command to end
)

// An epoch counts the events that may have freed a slot or a range.
type epoch uint64

type job struct {
	request driver.Dispatch
	phase   phase
	piece   piece
	// observedIn is the epoch of its last Observe. If that found the range busy (refused), the job is
	// worth observing again in any later epoch, even one that began before the answer came.
	observedIn epoch
	refused    bool
	// overtaken says that the job's Progress came before its verdict.
	overtaken bool
}

type elevator struct {
	encoder encoder
	jobs    []job // sorted by first block
	head    nvme.LBA
	epoch   epoch
	// room is how many more jobs are worth observing.
	room int
}

func (e *elevator) Handle(event driver.Event, out driver.Sender) {
	switch event := event.(type) {
	case *driver.Hello:
		*e = elevator{encoder: encoder{Hello: event.Clone()}, room: len(event.ListPages)}
	case *driver.Dispatch:
		e.onDispatch(event, out)
	case *driver.Observation:
		if at := e.locate(event.Request); at >= 0 && e.jobs[at].phase == observing {
			e.onObservation(&e.jobs[at], event, out)
		}
	case *driver.Verdict:
		if at := e.locate(event.Request); at >= 0 {
			e.onVerdict(at, event, out)
		}
	case *driver.Progress:
		e.onProgress(event, out)
	case *driver.Tick:
		e.epoch++
		e.addRoom()
	}
	e.sweep(out)
}

func (e *elevator) onDispatch(request *driver.Dispatch, out driver.Sender) {
	at := e.firstFrom(request.LBA + 1)
	e.jobs = slices.Insert(e.jobs, at, job{request: *request})
	if e.room == 0 && e.countJobs().inDevice == 0 {
		e.observe(&e.jobs[at], out)
	}
}

func (e *elevator) onObservation(j *job, o *driver.Observation, out driver.Sender) {
	j.phase, j.refused = parked, o.Busy || o.InFlight
	others := e.countJobs()
	e.room = o.FreeSlots.Len() - others.planning
	if !o.Blocked() {
		j.phase, j.piece = proposing, e.encoder.cut(&j.request, o, others.proposedSlots)
		out.Propose(e.encoder.write(&j.request, o, j.piece))
		e.room--
	} else if others.planning == 0 && j.observedIn < e.epoch {
		e.room = max(e.room, 1) // a slot may have come free since the snapshot
	}
	e.room = max(e.room, 0)
}

func (e *elevator) onVerdict(at int, v *driver.Verdict, out driver.Sender) {
	j := &e.jobs[at]
	if v.Token == (driver.Token{}) {
		e.jobs = slices.Delete(e.jobs, at, at+1)
		e.addRoom()
		return
	}
	if j.phase != proposing {
		return
	}
	j.phase = inDevice
	if v.Reason != driver.Accepted || j.overtaken {
		e.observe(j, out)
	}
}

func (e *elevator) onProgress(p *driver.Progress, out driver.Sender) {
	e.epoch++
	switch at := e.locate(p.Request); {
	case at < 0:
	case p.Ended:
		e.jobs = slices.Delete(e.jobs, at, at+1)
	case e.jobs[at].phase == inDevice:
		e.observe(&e.jobs[at], out)
		return
	default:
		e.jobs[at].overtaken = e.jobs[at].phase == proposing
	}
	e.addRoom()
}

// sweep observes as many jobs as there is room for, from the head upwards and then from the lowest
// LBA.
func (e *elevator) sweep(out driver.Sender) {
	if e.room == 0 {
		return
	}
	at := e.firstFrom(e.head)
	for left := len(e.jobs); left > 0 && e.room > 0; left, at = left-1, at+1 {
		if at == len(e.jobs) {
			at = 0
		}
		j := &e.jobs[at]
		if j.phase == parked && (!j.refused || j.observedIn < e.epoch && !e.obstructed(j)) {
			e.room--
			e.head = j.request.LBA + 1
			e.observe(j, out)
		}
	}
}

// obstructed reports whether one of our own commands is sure to keep j busy.
func (e *elevator) obstructed(j *job) bool {
	start, end := j.request.LBA, j.request.LBA+nvme.LBA(j.request.Blocks)
	for i := range e.jobs {
		other := &e.jobs[i]
		if other.phase != inDevice || other.request.Op == driver.Read && j.request.Op == driver.Read {
			continue
		}
		if p := other.piece; p.blocks > 0 && p.lba < end && start < p.lba+nvme.LBA(p.blocks) {
			return true
		}
	}
	return false
}

func (e *elevator) observe(j *job, out driver.Sender) {
	j.phase, j.observedIn, j.overtaken = observing, e.epoch, false
	out.Observe(j.request.Request)
}

func (e *elevator) addRoom() { e.room = min(e.room+1, len(e.encoder.ListPages)) }

type jobCounts struct {
	planning, inDevice int
	proposedSlots      driver.SlotSet
}

func (e *elevator) countJobs() (c jobCounts) {
	for i := range e.jobs {
		switch j := &e.jobs[i]; j.phase {
		case proposing:
			c.proposedSlots = c.proposedSlots.With(j.piece.slot)
			c.planning++
		case observing:
			c.planning++
		case inDevice:
			c.inDevice++
		}
	}
	return c
}

// firstFrom returns the place of the first job that starts at lba or above.
func (e *elevator) firstFrom(lba nvme.LBA) int {
	at := len(e.jobs)
	for at > 0 && e.jobs[at-1].request.LBA >= lba {
		at--
	}
	return at
}

// locate returns a job's place, or -1 if it has ended.
func (e *elevator) locate(id driver.RequestID) int {
	at := len(e.jobs) - 1
	for at >= 0 && e.jobs[at].request.Request != id {
		at--
	}
	return at
}
