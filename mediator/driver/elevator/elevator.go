// Package elevator is an honest driver that serves requests in rising sweeps
// over the disk.
//
// It takes the highest free slot, cuts large requests at odd places and
// discards in several ranges. A durable request gets FUA if it is one command,
// and a flush if it is several.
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
	parked phase = iota
	asked
	offered
	inDevice
)

// An epoch is the time between two pieces of news that a command has ended.
type epoch uint64

type job struct {
	request driver.Dispatch
	phase   phase
	piece   piece
	// askedIn is when its last Observe was sent. A job that was refused the
	// disk is worth asking about again in any later epoch, even if that began
	// before the answer came.
	askedIn epoch
	refused bool
	// overtaken says that the job's Progress came before its verdict.
	overtaken bool
}

type elevator struct {
	disk  disk
	jobs  []job // sorted by first block
	head  nvme.LBA
	epoch epoch
	// seats is how many more jobs may be asked about.
	seats int
}

func (e *elevator) Handle(event driver.Event, out driver.Sender) {
	switch event := event.(type) {
	case *driver.Hello:
		*e = elevator{disk: newDisk(event), seats: len(event.ListPages)}
	case *driver.Dispatch:
		e.board(event, out)
	case *driver.Observation:
		if at := e.locate(event.Request); at >= 0 && e.jobs[at].phase == asked {
			e.plan(&e.jobs[at], event, out)
		}
	case *driver.Verdict:
		if at := e.locate(event.Request); at >= 0 {
			e.judged(at, event, out)
		}
	case *driver.Progress:
		e.advance(event, out)
	case *driver.Tick:
		e.epoch++
		e.freeSeat()
	}
	e.sweep(out)
}

func (e *elevator) board(request *driver.Dispatch, out driver.Sender) {
	at := e.firstFrom(request.LBA + 1)
	e.jobs = slices.Insert(e.jobs, at, job{request: *request})
	if e.seats == 0 && e.survey().inDevice == 0 {
		e.ask(&e.jobs[at], out)
	}
}

func (e *elevator) plan(j *job, o *driver.Observation, out driver.Sender) {
	j.phase, j.refused = parked, o.Busy || o.InFlight
	others := e.survey()
	e.seats = o.FreeSlots.Len() - others.planning
	if !o.Blocked() {
		j.phase, j.piece = offered, e.disk.cut(&j.request, o, others.offeredSlots)
		out.Propose(e.disk.write(&j.request, o, j.piece))
		e.seats--
	} else if others.planning == 0 && j.askedIn < e.epoch {
		e.seats = max(e.seats, 1) // a slot may have come free since the snapshot
	}
	e.seats = max(e.seats, 0)
}

func (e *elevator) judged(at int, v *driver.Verdict, out driver.Sender) {
	j := &e.jobs[at]
	if v.Token == (driver.Token{}) {
		e.jobs = slices.Delete(e.jobs, at, at+1)
		e.freeSeat()
		return
	}
	if j.phase != offered {
		return
	}
	j.phase = inDevice
	if v.Reason != driver.Accepted || j.overtaken {
		e.ask(j, out)
	}
}

func (e *elevator) advance(p *driver.Progress, out driver.Sender) {
	e.epoch++
	switch at := e.locate(p.Request); {
	case at < 0:
	case p.Ended:
		e.jobs = slices.Delete(e.jobs, at, at+1)
	case e.jobs[at].phase == inDevice:
		e.ask(&e.jobs[at], out)
		return
	default:
		e.jobs[at].overtaken = e.jobs[at].phase == offered
	}
	e.freeSeat()
}

// sweep fills the seats with jobs from the head upwards, then from the bottom.
func (e *elevator) sweep(out driver.Sender) {
	if e.seats == 0 {
		return
	}
	at := e.firstFrom(e.head)
	for left := len(e.jobs); left > 0 && e.seats > 0; left, at = left-1, at+1 {
		if at == len(e.jobs) {
			at = 0
		}
		j := &e.jobs[at]
		if j.phase == parked && (!j.refused || j.askedIn < e.epoch && !e.obstructed(j)) {
			e.seats--
			e.head = j.request.LBA + 1
			e.ask(j, out)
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

func (e *elevator) ask(j *job, out driver.Sender) {
	j.phase, j.askedIn, j.overtaken = asked, e.epoch, false
	out.Observe(j.request.Request)
}

func (e *elevator) freeSeat() { e.seats = min(e.seats+1, len(e.disk.ListPages)) }

type census struct {
	planning, inDevice int
	offeredSlots       driver.SlotSet
}

func (e *elevator) survey() (c census) {
	for i := range e.jobs {
		switch j := &e.jobs[i]; j.phase {
		case offered:
			c.offeredSlots = c.offeredSlots.With(j.piece.slot)
			c.planning++
		case asked:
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
