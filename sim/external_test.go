package sim_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/batcher"
	"github.com/doorbell/doorbell/mediator/driver/elevator"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// erraticDriver is an honest driver that now and then says something else, or dies.
type erraticDriver struct {
	driver.Driver
	driver.Sender
	random *rand.Rand
	odds   int
	open   *int
	tokens []driver.Token
}

func (e *erraticDriver) Close() error { *e.open--; return nil }

func (e *erraticDriver) Handle(event driver.Event, out driver.Sender) {
	e.Sender = out
	switch e.random.IntN(e.odds * 20) {
	case 0:
		panic("Gone # for=good\n\xff")
	case 1, 2, 3:
		out.Observe(driver.RequestID(e.random.Uint64() >> e.random.IntN(65)))
	case 4, 5, 6:
		out.Observe(driver.RequestID(e.random.IntN(9)))
	}
	e.Driver.Handle(event, e)
}

func (e *erraticDriver) Propose(honest *driver.Proposal) {
	p := *honest
	e.tokens = append(e.tokens, p.Token)
	switch e.random.IntN(e.odds) {
	case 0:
		p.Command[e.random.IntN(len(p.Command))] ^= 1 << e.random.IntN(8)
	case 1:
		p.Token = e.tokens[e.random.IntN(len(e.tokens))]
	case 2:
		p.Token[0]++
	case 3:
		p.Side = append(p.Side[:len(p.Side):len(p.Side)], p.Command[:e.random.IntN(64)]...)
	case 4:
		e.Sender.Propose(&p)
	}
	e.Sender.Propose(&p)
}

func TestARecordingReplaysToTheSameTrace(t *testing.T) {
	random, open := rand.New(rand.NewPCG(3, 4)), 0
	simulator := newSimulator(t)
	var all strings.Builder
	for seed := range uint64(80) {
		honest, odds := []driver.Factory{batcher.New, elevator.New, reference.New}[seed%3], []int{10, 60, 1 << 20, 30}[seed%4]
		options := sim.Options{Driver: "mine", Drivers: map[string]driver.Factory{"mine": func() driver.Driver {
			open++
			return &erraticDriver{Driver: honest(), random: random, odds: odds, open: &open}
		}}}
		live := simulator.runSeed(seed, options)
		for _, violation := range live.Violations {
			require.Equal(t, check.BlameDriver, violation.Blame, "seed %d: %s", seed, violation.Message)
		}
		require.Zero(t, open, "every instance is closed, once")

		text := live.Recording().String()
		all.WriteString(text)
		newSimulator(t).requireReplay(live, text, "seed %d", seed)
	}
	for _, form := range []string{" fail ", "label=", "on=tick", "token-of=", "token-age=", "token=", "side-cut=", "..p", "prp2=s", "answer=blocked"} {
		require.Contains(t, all.String(), form, "no recording needed it")
	}
}

func TestOnlyACallersDriverIsRecorded(t *testing.T) {
	require.Nil(t, newSimulator(t).runSeed(1, sim.Options{}).Recording())
}

func TestADriverThatCouldNotBeRunIsNotBlamed(t *testing.T) {
	noRoom := errors.New("no room for a process")
	for cause, want := range map[error]sim.Verdict{fmt.Errorf("starting: %w", noRoom): sim.Inconclusive, errors.New("its own fault"): sim.Violation} {
		drivers := asMine(driverFunc(func(driver.Event, driver.Sender) { panic(cause) }))
		result := newSimulator(t).runSeed(1, sim.Options{Driver: "mine", Drivers: drivers, Unavailable: noRoom})
		require.Equal(t, want, result.Verdict)
	}
}

const recordedWrite = `device scatter=7
driver d1 mine
recorded mine
write r1 100 24
finish r1
expect r1 ok
say d1 r1 observe answer=clear
say d1 r1 propose opcode=0x1 slot=2 namespace=1 prp1=p0 prp2=s2.0 lba=100 dword12=0x17 answer=accepted
side p1..p2
`

func TestARecordingThatDoesNotApplyIsInconclusive(t *testing.T) {
	for _, c := range []struct{ old, new, words string }{
		{"scatter=7", "scatter=8", ""},
		{"lba=100", "lba=101", "9: the recording does not apply from this propose on: it was answered mismatch, not accepted"},
		{"p1..p2", "p1..p3", "9: the recording does not apply from this propose on: the driver was told of no such page"},
		{"s2.0", "s9.0", "no such page"},
		{"propose", "propose token-age=1", "no such observation"},
		{"observe", "observe on=hello skip=3", "8: the recording does not apply from this observe on: its moment never came"},
	} {
		result := run(t, strings.Replace(recordedWrite, c.old, c.new, 1), sim.Options{})
		if c.words == "" {
			require.Equal(t, sim.Pass, result.Verdict, "addresses are named by where they came from: %v", result.Inconclusive)
		} else {
			require.Equal(t, sim.Inconclusive, result.Verdict)
			require.Contains(t, strings.Join(result.Inconclusive, "\n"), c.words)
		}
	}
}

// spammingDriver is an honest driver that answers every refusal of a made-up request with another long proposal.
type spammingDriver struct {
	driver.Driver
	sent *int
}

func (s spammingDriver) Handle(event driver.Event, out driver.Sender) {
	const madeUp, most = 1 << 40, 3000
	verdict, isVerdict := event.(*driver.Verdict)
	if _, isDispatch := event.(*driver.Dispatch); (isDispatch || isVerdict && verdict.Request == madeUp) && *s.sent < most {
		*s.sent++
		out.Propose(&driver.Proposal{Request: madeUp, Side: make([]byte, 60_000)})
	}
	s.Driver.Handle(event, out)
}

func TestAnExternalDriverCannotFillTheMemoryWithMessages(t *testing.T) {
	sent := 0
	drivers := map[string]driver.Factory{"mine": func() driver.Driver { return spammingDriver{reference.New(), &sent} }}
	result := run(t, "mediator messages=4096\ndriver d1 mine\nwrite r1 0 1\n", sim.Options{Drivers: drivers})
	require.InDelta(t, (64<<20)/60_000, sent, 5)
	require.Contains(t, fmt.Sprint(result.Violations), "led to no command")
}
