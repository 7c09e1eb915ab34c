package model

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// maxEventRequests (AERL+1) is how many Asynchronous Event Requests may wait.
const maxEventRequests = 4

// event is dword 0 of such a request's completion: the log to read, the kind of event, and its type.
type event uint32

const (
	errorEvents, healthEvents = 0, 1

	eventNoSuchDoorbell   event = errorLog<<16 | 0<<8 | errorEvents
	eventBadDoorbellValue event = errorLog<<16 | 1<<8 | errorEvents
	eventTemperature      event = healthLog<<16 | 1<<8 | healthEvents
)

type events struct {
	requests []Job
	// pending has the first unreported event of each type, or 0.
	pending [2]event
	// A type is masked from its report until the host has read its log.
	masked [2]bool
}

func (c *Controller) requestEvent(j *Job) {
	if len(c.events.requests) == maxEventRequests {
		c.finish(j, earned(statusTooManyEventRequests, 0))
		return
	}
	c.events.requests = append(c.events.requests, *j)
	c.reportEvents()
}

func (c *Controller) raise(e event) {
	if kind := e & 7; c.events.pending[kind] == 0 && !c.events.masked[kind] {
		c.events.pending[kind] = e
		c.reportEvents()
	}
}

func (c *Controller) reportEvents() {
	for kind, e := range c.events.pending {
		if e != 0 && len(c.events.requests) > 0 {
			request := c.events.requests[0]
			c.events.requests = slices.Delete(c.events.requests, 0, 1)
			c.events.pending[kind], c.events.masked[kind] = 0, true
			c.finish(&request, earned(nvme.StatusSuccess, uint32(e)))
		}
	}
}

func (e *events) clear(kind int) { e.pending[kind], e.masked[kind] = 0, false }
