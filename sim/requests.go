package sim

import (
	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/payload"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

type requestState uint8

const (
	unsubmitted requestState = iota
	pending
	ended
	refused
	lostInCrash
)

// request is all that the world knows of one request.
type request struct {
	id     trace.RequestID
	state  requestState
	submit *trace.Submit
	result *trace.Result
	buffer *payload.Buffer
	// data is the client's own memory, in a Session. Elsewhere a write holds stamps.
	data []byte

	firstOwner, owner *guest
	token             driver.Token // the latest
	observedBytes     int          // the size of the pages that came with it
	done              nvme.Blocks  // the most that a driver was told
	lane              lane
	struckBy          adversary.Move // the latest

	// strikes wait for the request to be submitted, faults for its next command.
	strikes []adversary.Strike
	faults  []armedFault

	// completed is its latest command that the device has answered since its reset number completedIn.
	completed   nvme.CommandID
	completedIn int

	// For expectations.
	outcome    mediator.Outcome
	rejections []driver.Verdict
	inDoubt    bool
}

// Read-back requests have ids that no scenario can use.
const firstAuditID = scenario.MaxRequestID + 1

// requestTable finds a request by its id. Request 0 stands for all that name no known one.
type requestTable struct {
	client, audit []*request
	// made holds every request ever allocated; the first used of them belong to this run.
	made []*request
	used int
}

func (t *requestTable) reset() {
	// Those that the next runs do not need must not keep this one's trace and mediator alive.
	for _, r := range t.all() {
		r.submit, r.result, r.firstOwner, r.owner, r.lane = nil, nil, nil, nil, lane{}
	}
	clear(t.client)
	t.client, t.audit, t.used = t.client[:0], t.audit[:0], 0
}

func (t *requestTable) all() []*request { return t.made[:t.used] }

// get returns a client's request, making it if need be.
func (t *requestTable) get(id trace.RequestID) *request {
	for len(t.client) <= int(id) {
		t.client = append(t.client, nil)
	}
	if t.client[id] == nil {
		t.client[id] = t.make(id)
	}
	return t.client[id]
}

func (t *requestTable) newAudit() *request {
	t.audit = append(t.audit, t.make(firstAuditID+trace.RequestID(len(t.audit))))
	return t.audit[len(t.audit)-1]
}

// labelled returns the request that a driver means by an id, which may be anything.
func (t *requestTable) labelled(id driver.RequestID) *request {
	switch {
	case id < driver.RequestID(len(t.client)) && t.client[id] != nil && t.client[id].state != unsubmitted:
		return t.client[id]
	case id >= firstAuditID && id-firstAuditID < driver.RequestID(len(t.audit)):
		return t.audit[id-firstAuditID]
	}
	return t.get(0)
}

func (t *requestTable) make(id trace.RequestID) *request {
	if t.used == len(t.made) {
		t.made = append(t.made, new(request))
	}
	r := t.made[t.used]
	t.used++
	strikes, faults, rejections := r.strikes[:0], r.faults[:0], r.rejections[:0]
	*r = request{}
	r.id, r.strikes, r.faults, r.rejections = id, strikes, faults, rejections
	return r
}
