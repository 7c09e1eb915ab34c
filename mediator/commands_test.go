package mediator_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/commands"
	"github.com/leanovate/gopter/gen"
	"github.com/stretchr/testify/assert"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// The state machine has three clients with one request each at a time, two drivers and two slots.
const (
	machineClients = 3
	machineSlots   = 2
	machineBlocks  = 2
)

type machineVerb uint8

const (
	machineSubmit machineVerb = iota
	machineObserve
	machinePropose
	machineComplete
	machineSleep
)

// machineCall is one call of the API. Each verb uses only some of the fields.
type machineCall struct {
	verb         machineVerb
	client, slot int
	lba          nvme.LBA
	reads        bool
	// otherDriver sends the message as the other driver, and oldToken with the token before the latest.
	otherDriver, oldToken bool
	// spoiled is a wrong LBA in a proposal, or an error in a completion.
	spoiled bool
}

func (c machineCall) String() string {
	type fields machineCall
	return fmt.Sprintf("%s%+v\n", [...]string{"submit", "observe", "propose", "complete", "sleep"}[c.verb], fields(c))
}

// machineModel is what the mediator should be, as a plain value.
type machineModel struct {
	requests [machineClients]machineRequest
	// answer is what the last call should have returned.
	answer string
}

type machineRequest struct {
	pending, reads, inFlight bool
	lba                      nvme.LBA
	slot                     int
	// tokenAnswers say how the latest token and the one before would be answered. Accepted is a live one.
	tokenAnswers []driver.Reason
	// What has happened since the latest observation.
	expired, rangeChanged bool
	slotChanged           [machineSlots]bool
}

func (r *machineRequest) conflicts(other *machineRequest) bool {
	return !(r.reads && other.reads) && r.lba < other.lba+machineBlocks && other.lba < r.lba+machineBlocks
}

func (r *machineRequest) voidToken(reason driver.Reason) {
	if len(r.tokenAnswers) > 0 && r.tokenAnswers[0] == driver.Accepted {
		r.tokenAnswers = append([]driver.Reason{reason}, r.tokenAnswers[1:]...)
	}
}

func (m *machineModel) availability(r *machineRequest) (free driver.SlotSet, busy bool) {
	free = 1<<machineSlots - 1
	for i := range m.requests {
		if other := &m.requests[i]; other.inFlight {
			free, busy = free.Without(driver.Slot(other.slot)), busy || other != r && r.conflicts(other)
		}
	}
	return free, busy
}

// toggleInFlight starts or ends a request's command.
func (m *machineModel) toggleInFlight(r *machineRequest) {
	r.inFlight = !r.inFlight
	for i := range m.requests {
		other := &m.requests[i]
		other.slotChanged[r.slot] = true
		other.rangeChanged = other.rangeChanged || other == r || other.conflicts(r)
	}
}

func (m *machineModel) observe(r *machineRequest, c machineCall) string {
	if !r.pending || c.otherDriver {
		return driver.NotPermitted.String()
	}
	r.voidToken(driver.Superseded)
	r.tokenAnswers = append([]driver.Reason{driver.Accepted}, r.tokenAnswers...)
	r.expired, r.rangeChanged, r.slotChanged = false, false, [machineSlots]bool{}
	free, busy := m.availability(r)
	return fmt.Sprint(free, busy, r.inFlight)
}

func (m *machineModel) propose(r *machineRequest, c machineCall) driver.Reason {
	switch {
	case c.otherDriver:
		return driver.Forged
	case c.oldToken:
		return r.tokenAnswers[1]
	case r.tokenAnswers[0] != driver.Accepted:
		return r.tokenAnswers[0]
	}
	r.voidToken(driver.Replayed)
	switch free, busy := m.availability(r); {
	case r.expired:
		return driver.Expired
	case r.rangeChanged || r.slotChanged[c.slot]:
		return driver.Stale
	case r.inFlight:
		return driver.NotPermitted
	case c.spoiled:
		return driver.Mismatch
	case free&(1<<c.slot) == 0:
		return driver.NotPermitted
	case busy:
		return driver.Busy
	}
	r.slot = c.slot
	m.toggleInFlight(r)
	return driver.Accepted
}

func (c machineCall) PreCondition(state commands.State) bool {
	switch r := state.(machineModel).requests[c.client]; c.verb {
	case machineSubmit:
		return !r.pending
	case machinePropose:
		return len(r.tokenAnswers) > 1 || len(r.tokenAnswers) == 1 && !c.oldToken
	case machineComplete:
		return r.inFlight
	}
	return true
}

func (c machineCall) NextState(state commands.State) commands.State {
	m := state.(machineModel)
	m.answer = ""
	switch r := &m.requests[c.client]; c.verb {
	case machineSubmit:
		r.pending, r.reads, r.lba = true, c.reads, c.lba
	case machineObserve:
		m.answer = m.observe(r, c)
	case machinePropose:
		reason := m.propose(r, c)
		m.answer = fmt.Sprint(reason, " rang=", reason == driver.Accepted)
	case machineComplete:
		m.toggleInFlight(r)
		r.voidToken(driver.Superseded)
		r.pending = false
		m.answer = fmt.Sprint(map[bool]string{false: "ok", true: "failed"}[c.spoiled], " own=true <nil>")
	case machineSleep:
		for i := range m.requests {
			m.requests[i].expired = true
		}
	}
	return m
}

func (c machineCall) PostCondition(state commands.State, result commands.Result) *gopter.PropResult {
	want := state.(machineModel).answer
	return gopter.NewPropResult(result == want, fmt.Sprintf("the mediator says %q, and the model %q", result, want))
}

// machineSystem is the real mediator, which is compared with machineModel.
type machineSystem struct {
	*testMediator
	ports   [2]*mediator.Port
	clients [machineClients]struct {
		submission
		// drafts hold a proposal for each slot, for each observation, latest first.
		drafts [][machineSlots]*draft
		sent   nvme.Command
	}
	answers map[string]bool
}

func (c machineCall) Run(system commands.SystemUnderTest) commands.Result {
	s := system.(*machineSystem)
	answer := s.call(c)
	s.answers[strings.Split(answer, " ")[0]] = true
	return answer
}

func (s *machineSystem) call(c machineCall) string {
	client, port := &s.clients[c.client], s.ports[c.client%2]
	if c.otherDriver && c.verb != machineSubmit {
		port = s.ports[(c.client+1)%2]
	}
	switch c.verb {
	case machineSubmit:
		client.submission = s.submitTo(port, newRequest(map[bool]driver.Op{false: driver.Write, true: driver.Read}[c.reads], c.lba, machineBlocks))
	case machineObserve:
		var seen driver.Observation
		if reason := port.Observe(client.ID, &seen); reason != driver.Accepted {
			return reason.String()
		}
		drafts := [machineSlots]*draft{s.encode(client.submission, &seen, 0, machineBlocks), s.encode(client.submission, &seen, 1, machineBlocks)}
		client.drafts = append([][machineSlots]*draft{drafts}, client.drafts...)
		return fmt.Sprint(seen.FreeSlots, seen.Busy, seen.InFlight)
	case machinePropose:
		p, before := client.drafts[map[bool]int{true: 1}[c.oldToken]][c.slot].via(port), len(s.bus.sent)
		if c.spoiled {
			p.at(p.Command.LBA() + 100)
		}
		reason, rang := port.Propose(&p.Proposal).Reason, len(s.bus.sent) > before
		if rang {
			client.sent = s.bus.sent[before]
		}
		return fmt.Sprint(reason, " rang=", rang)
	case machineComplete:
		err := s.finish(client.sent, map[bool]nvme.Status{true: nvme.StatusInternal}[c.spoiled])
		result, _ := s.Collect()
		return fmt.Sprint(result.Outcome, " own=", result.Request == client.ID, err)
	case machineSleep:
		s.clock.Sleep(defaults.TokenLifetime)
	}
	return ""
}

// machineCalls draws only calls that can be made, so that gopter discards none.
func machineCalls(state commands.State) gopter.Gen {
	verbs := []machineVerb{
		machineSubmit, machineSubmit, machineSubmit, machineObserve, machineObserve, machineObserve,
		machinePropose, machinePropose, machinePropose, machinePropose, machineComplete, machineComplete, machineSleep,
	}
	return func(parameters *gopter.GenParameters) *gopter.GenResult {
		below := parameters.Rng.Intn
		for {
			c := machineCall{
				verb: verbs[below(len(verbs))], client: below(machineClients), slot: below(machineSlots), lba: nvme.LBA(below(4)),
				reads: below(2) == 0, otherDriver: below(10) == 0, oldToken: below(10) == 0, spoiled: below(6) == 0,
			}
			if c.PreCondition(state) && (c.verb != machineSleep || below(4) == 0) {
				result := gopter.NewGenResult(c, gopter.NoShrinker)
				result.ResultType = reflect.TypeFor[commands.Command]()
				return result
			}
		}
	}
}

// machineCheck returns the verdict, and the first word of every answer that the mediator gave.
func machineCheck(t *testing.T, config mediator.Config) (*gopter.TestResult, map[string]bool) {
	config.Limits = mediator.Limits{Depth: machineSlots, CommandTimeout: time.Hour, Deadline: time.Hour, ObservationBudget: 100, ProposalBudget: 100}
	answers := map[string]bool{}
	parameters := gopter.DefaultTestParametersWithSeed(1)
	parameters.MinSuccessfulTests = 150
	return commands.Prop(&commands.ProtoCommands{
		InitialStateGen: gen.Const(machineModel{}),
		GenCommandFunc:  machineCalls,
		NewSystemUnderTestFunc: func(commands.State) commands.SystemUnderTest {
			m := newMediator(t, config)
			return &machineSystem{testMediator: m, ports: [2]*mediator.Port{m.port, m.Attach()}, answers: answers}
		},
	}).Check(parameters), answers
}

func TestTheMediatorAgreesWithAPlainModel(t *testing.T) {
	result, answers := machineCheck(t, mediator.Config{})
	assert.True(t, result.Passed(), "%v %v %v", result.Labels, result.Error, result.Args)
	for _, answer := range strings.Fields("accepted forged replayed superseded expired stale busy mismatch not-permitted ok failed") {
		assert.True(t, answers[answer], answer)
	}
}

func TestThePlainModelNoticesAMediatorThatAllowsOverlap(t *testing.T) {
	result, _ := machineCheck(t, editedSpec(t, "overlap = 0", "overlap in 0 .. 1"))
	assert.Equal(t, gopter.TestFailed, result.Status)
	assert.Contains(t, result.Labels, `the mediator says "accepted rang=true", and the model "busy rang=false"`)
}
