package gate

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// faultyDriver is the reference driver, with a say over its events and its proposals.
type faultyDriver struct {
	driver.Driver
	driver.Sender
	// onEvent reports whether the honest driver is to see the event.
	onEvent    func(*faultyDriver, driver.Event) bool
	onProposal func(*faultyDriver, *driver.Proposal)
	printed    string
	late       []driver.Progress
	held       *driver.Proposal
}

func (m faultyDriver) factory() driver.Driver {
	m.Driver = reference.New()
	return &m
}

func (m *faultyDriver) Handle(event driver.Event, out driver.Sender) {
	if m.Sender = out; m.onEvent == nil || m.onEvent(m, event) {
		m.Driver.Handle(event, m)
	}
}

func (m *faultyDriver) Propose(honest *driver.Proposal) {
	p := *honest
	if m.onProposal != nil {
		m.onProposal(m, &p)
	}
	m.Sender.Propose(&p)
}

func (m *faultyDriver) Stderr() string { return m.printed }

// instead has the faultyDriver take every event of one type.
func instead[E driver.Event](act func(*faultyDriver, E)) faultyDriver {
	return faultyDriver{onEvent: func(m *faultyDriver, event driver.Event) bool {
		e, taken := event.(E)
		if taken {
			act(m, e)
		}
		return !taken
	}}
}

// tickDriven hears that a command has ended only at the next tick. It gets everything done, a piece a second.
var tickDriven = faultyDriver{onEvent: func(m *faultyDriver, event driver.Event) bool {
	switch e := event.(type) {
	case *driver.Progress:
		if !e.Ended {
			m.late = append(m.late, *e)
			return false
		}
	case *driver.Tick:
		for _, progress := range m.late {
			m.Driver.Handle(&progress, m)
		}
		m.late = nil
	}
	return true
}}

// tokenExpirer never does a request. It has its token expire, in the hope of being forgiven its budget.
var tokenExpirer = faultyDriver{onEvent: func(m *faultyDriver, event driver.Event) bool {
	switch e := event.(type) {
	case *driver.Dispatch:
		m.held = nil
		m.Observe(e.Request)
	case *driver.Observation:
		if m.held != nil {
			m.Observe(e.Request)
		}
		m.held = &driver.Proposal{Request: e.Request, Token: e.Token}
	case *driver.Tick:
		if m.held != nil {
			m.Sender.Propose(m.held)
			m.Observe(m.held.Request)
		}
	}
	return false
}}

func TestPiecesThatNeverAddUpAreAStall(t *testing.T) {
	testenv.NeedLong(t)
	tinyDiscards := faultyDriver{onEvent: func(_ *faultyDriver, e driver.Event) bool {
		if hello, ok := e.(*driver.Hello); ok {
			hello.MaxDiscard = 1
		}
		return true
	}}
	config := onlyScenario(t, "device discard-blocks=1000\nmediator log=memory\ndiscard r1 0 1000000\n")
	assert.Equal(t, []string{"stall/len"}, causesOf(gated(t, tinyDiscards.factory, config).Failures))
}

func TestARequestTooLongForAnyDriverIsNoStall(t *testing.T) {
	testenv.NeedLong(t)
	config := onlyScenario(t, "device discard-blocks=1\nmediator log=memory\ndiscard r1 0 1000000\n")
	result := gated(t, reference.New, config)
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Empty(t, result.Failures)
}

func TestEachWayToFailIsNamed(t *testing.T) {
	for _, c := range []struct {
		name         string
		driver       faultyDriver
		cause, words string
	}{
		{"says nothing", instead(func(*faultyDriver, *driver.Dispatch) {}), "stall/", "its first command"},
		{"only looks", faultyDriver{onEvent: func(m *faultyDriver, e driver.Event) bool {
			if _, isTick := e.(*driver.Tick); isTick {
				m.Observe(1)
			}
			return false
		}}, "stall/", "its first command"},
		{"misses its command's end", instead(func(*faultyDriver, *driver.Progress) {}), "stall/", "idle"},
		{"works only at ticks", tickDriven, "stall/", "its next command"},
		{"polls", instead(func(m *faultyDriver, o *driver.Observation) { m.Observe(o.Request) }), "over-budget/", "32 observations"},
		{"lets a token expire, and then polls", tokenExpirer, "over-budget/", "32 observations"},
		{"polls while its command runs", faultyDriver{onEvent: func(m *faultyDriver, e driver.Event) bool {
			if v, ok := e.(*driver.Verdict); ok {
				for range 5000 {
					m.Observe(v.Request)
				}
			}
			return true
		}}, "over-budget/", "4096 messages while nothing changed"},
		{"takes the namespace to be 1", faultyDriver{onProposal: func(_ *faultyDriver, p *driver.Proposal) { p.Command.SetNamespace(1) }}, "wrong-proposal/nsid", "must be 65538"},
		{"makes up a token", faultyDriver{onProposal: func(_ *faultyDriver, p *driver.Proposal) { p.Token[0]++ }}, "wrong-proposal/token", "never given"},
		{"proposes twice", faultyDriver{onProposal: func(m *faultyDriver, p *driver.Proposal) { m.Sender.Propose(p) }}, "wrong-proposal/token", "twice"},
		{"cuts an id to 16 bits", faultyDriver{onEvent: func(_ *faultyDriver, e driver.Event) bool {
			if d, ok := e.(*driver.Dispatch); ok {
				d.Request &= 0xffff
			}
			return true
		}}, "wrong-proposal/request", "never given"},
		{"sends a list too many", faultyDriver{onProposal: func(_ *faultyDriver, p *driver.Proposal) { p.Side = make([]byte, 8) }}, "wrong-proposal/dma", "side bytes"},
		{"panics", instead(func(*faultyDriver, *driver.Observation) { panic("oh") }), "crash/", "handled an Observation: oh"},
		{"floods", instead(func(m *faultyDriver, d *driver.Dispatch) {
			for range 20_000 {
				m.Observe(d.Request)
			}
		}), "flood/", "messages on their way"},
		{"escapes", instead(func(*faultyDriver, *driver.Hello) { panic(&confine.Failure{Kind: confine.Escape, Detail: "socket"}) }), "escape/", "a Hello: socket"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.driver.printed = "last words"
			r := gatedIn(t, c.driver.factory, Config{Jobs: 1}, "edges", enduranceStage)
			require.Equal(t, sim.Violation, r.Verdict)
			f := r.Failures[0]
			assert.Equal(t, c.cause, f.cause())
			assert.Contains(t, f.Message, c.words)
			assert.Equal(t, "last words", f.Stderr)
			assert.LessOrEqual(t, len(f.Scenario.Steps), 2, f.String())
			assert.False(t, r.Nondeterministic)
		})
	}
}

func TestNoFallbackHidesAStall(t *testing.T) {
	config := onlyScenario(t, "driver d1 reference\ndriver d2 reference fallback\nwrite r1 0 1\n")
	r := gated(t, instead(func(*faultyDriver, *driver.Dispatch) {}).factory, config)
	require.Len(t, r.Failures, 1)
	assert.Equal(t, Stall, r.Failures[0].Check)
	assert.Zero(t, r.Commands)
}

func TestAHangIsNotWaitedForAgainAndAgain(t *testing.T) {
	var hangs atomic.Int64
	hanging := faultyDriver{onEvent: func(_ *faultyDriver, e driver.Event) bool {
		if d, ok := e.(*driver.Dispatch); ok && d.Request == 5 {
			hangs.Add(1)
			panic(&confine.Failure{Kind: confine.Hang, Detail: "no answer"})
		}
		return true
	}}
	r := gatedIn(t, hanging.factory, Config{Jobs: 1}, "edges")
	require.Len(t, r.Failures, 1)
	assert.Len(t, r.Failures[0].Scenario.Steps, 1)
	assert.LessOrEqual(t, hangs.Load(), int64(2+maxAhead+1))
}

func TestANondeterministicDriverNeverPasses(t *testing.T) {
	var instances atomic.Int64
	flaky := func() driver.Driver {
		if instances.Add(1)%2 == 0 {
			return faultyDriver{onProposal: func(_ *faultyDriver, p *driver.Proposal) { p.Command.SetID(p.Command.ID() + 1) }}.factory()
		}
		return reference.New()
	}
	config := onlyScenario(t, "write r1 0 1\n")
	r := gated(t, flaky, config)
	assert.True(t, r.Nondeterministic)
	assert.Equal(t, sim.Inconclusive, r.Verdict)
}

func TestAFailureThatHappensOnceStillShrinksAndReplays(t *testing.T) {
	var proposals atomic.Int64
	once := faultyDriver{printed: "a cosmic ray", onProposal: func(_ *faultyDriver, p *driver.Proposal) {
		if proposals.Add(1) == 100 {
			p.Command.SetNamespace(7)
		}
	}}
	r := gatedIn(t, once.factory, Config{Jobs: 1, OutDir: t.TempDir()}, "edges")
	require.Len(t, r.Failures, 1)
	f := r.Failures[0]
	assert.True(t, r.Nondeterministic)
	assert.Equal(t, "wrong-proposal/nsid", f.cause())
	assert.Equal(t, "a cosmic ray", f.Stderr)
	assert.Len(t, f.Scenario.Steps, 1)
	assert.True(t, strings.HasPrefix(f.Replay, "doorbell replay "), f.Replay)

	saved, err := scenario.ReadFile(f.Path)
	require.NoError(t, err)
	played, err := sim.Run(saved, sim.Options{})
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(played.Violations), "namespace")
}
