package playback

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
)

var (
	errNotSent       = errors.New("its moment never came")
	errNoObservation = errors.New("the driver has had no such observation")
	errNoPage        = errors.New("the driver was told of no such page")
)

// Playback sends a scenario's messages in the place of its recorded drivers.
type Playback struct {
	script    *scenario.Scenario
	isRequest func(driver.RequestID) bool
	players   map[scenario.DriverID]*player
	// obstacles has, for each message, what kept it from going as it was recorded.
	obstacles []error
}

// New is for one run of a valid scenario.
func New(script *scenario.Scenario) *Playback {
	return &Playback{script, requestsOf(script.Steps), map[scenario.DriverID]*player{}, make([]error, len(script.Messages))}
}

// Has reports whether the scenario has a recording of the driver with this name.
func (b *Playback) Has(name string) bool { return slices.Contains(b.script.Recorded, name) }

// Driver returns the driver's stand-in, which serves for every instance of it.
func (b *Playback) Driver(id scenario.DriverID) driver.Driver {
	if b.players[id] != nil {
		return b.players[id]
	}
	p := &player{Playback: b, history: newHistory(b.isRequest), cued: map[scenario.Cue][]int{}, queues: map[driver.RequestID][]int{}}
	for i := range b.script.Messages {
		if m := &b.script.Messages[i]; m.Driver == id {
			b.obstacles[i] = errNotSent
			p.cued[m.Cue], p.queues[labelOf(m)] = append(p.cued[m.Cue], i), append(p.queues[labelOf(m)], i)
		}
	}
	b.players[id] = p
	return p
}

// Obstacle returns the first message that did not go as it was recorded, as an error at its line.
func (b *Playback) Obstacle() error {
	for i, obstacle := range b.obstacles {
		if m := &b.script.Messages[i]; obstacle != nil {
			return b.script.Errorf(m.Line, "the recording does not apply from this %s on: %v", m.Kind, obstacle)
		}
	}
	return nil
}

func labelOf(m *scenario.Message) driver.RequestID {
	return cmp.Or(driver.RequestID(m.Request), driver.RequestID(m.Label))
}

type player struct {
	*Playback
	history *history
	// cued and queues hold the indices of its messages, by their cue and by their label.
	cued   map[scenario.Cue][]int
	queues map[driver.RequestID][]int
	pages  []nvme.IOVA
}

func (p *player) Handle(event driver.Event, out driver.Sender) {
	h := receive(event, &p.pages)
	cue, answered := p.history.enter(&h)
	if answered != noMessage {
		if want := p.script.Messages[answered].Answer; want != "" && want != h.answer {
			p.obstacles[answered] = fmt.Errorf("it was answered %s, not %s", h.answer, want)
		}
	}
	due := slices.Clone(p.cued[cue])
	queue := p.queues[h.label]
	for len(queue) > 0 && p.obstacles[queue[0]] != errNotSent {
		queue = queue[1:]
	}
	if p.queues[h.label] = queue; len(queue) > 0 && p.script.Messages[queue[0]].Cue.Event == "" && p.history.requestHistory(h.label).ready() {
		due = append(due, queue[0])
		slices.Sort(due)
	}
	for _, i := range due {
		p.send(i, out)
	}
}

func (p *player) send(index int, out driver.Sender) {
	m := &p.script.Messages[index]
	p.obstacles[index] = nil
	switch m.Kind {
	case scenario.SayFail:
		panic(m.Cause)
	case scenario.SayObserve:
		out.Observe(labelOf(m))
	case scenario.SayPropose:
		proposal, obstacle := p.proposal(m)
		if p.obstacles[index] = obstacle; obstacle != nil {
			return
		}
		out.Propose(proposal)
	}
	t := p.history.requestHistory(labelOf(m))
	t.unanswered = append(t.unanswered, index)
}

func (p *player) proposal(m *scenario.Message) (proposal *driver.Proposal, obstacle error) {
	proposal = &driver.Proposal{Request: labelOf(m)}
	seen, wasSeen := p.history.requestHistory(cmp.Or(driver.RequestID(m.TokenOf), proposal.Request)).observation(m.TokenAge)
	switch {
	case m.Token != "":
		_, obstacle = hex.Decode(proposal.Token[:], []byte(m.Token))
	case !wasSeen:
		return nil, errNoObservation
	default:
		proposal.Token = seen.token
	}
	resolve := func(a scenario.Address) uint64 {
		word, ok := p.history.resolve(a, seen.pages)
		if !ok {
			obstacle = errNoPage
		}
		return word
	}
	c, fields := &proposal.Command, &m.Command
	c[0], c[1] = fields.Opcode, fields.Flags
	c.SetID(nvme.CommandID(fields.Slot))
	c.SetNamespace(nvme.Namespace(fields.Namespace))
	for i, word := range []uint64{fields.Reserved, fields.Metadata, resolve(fields.PRP1), resolve(fields.PRP2), fields.LBA} {
		c.SetQword(2+2*i, word)
	}
	for i, word := range []uint32{fields.Dword12, fields.Dword13, fields.Dword14, fields.Dword15} {
		c.SetDword(12+i, word)
	}
	for _, address := range m.Side {
		proposal.Side = binary.LittleEndian.AppendUint64(proposal.Side, resolve(address))
	}
	proposal.Side = proposal.Side[:len(proposal.Side)-m.SideCut]
	return proposal, obstacle
}
