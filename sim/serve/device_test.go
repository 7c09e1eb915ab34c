package serve

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

const smallBytes = 2 << 20

// user makes random requests, many of which overlap, and keeps its own copy of the device.
type user struct {
	*device
	random *rand.Rand
	noise  []byte
	copy   []byte
	// doubtful blocks were trimmed, or had a change fail.
	doubtful        []bool
	misread, failed int
}

func newUser(t testing.TB, config Config, faults ...string) *user {
	config.SizeBytes = smallBytes
	d, err := open(config)
	require.NoError(t, err)
	t.Cleanup(d.session.Close)
	d.movePicker.faults = faults
	u := &user{device: d, random: rand.New(rand.NewPCG(config.Seed, 1)), noise: make([]byte, smallBytes+1024), copy: make([]byte, smallBytes)}
	u.doubtful = make([]bool, smallBytes/d.geometry.BlockBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(u.noise)
	return u
}

func (u *user) draw() nbd.Request {
	commands := []nbd.Command{nbd.Read, nbd.Read, nbd.Read, nbd.Write, nbd.Write, nbd.Write, nbd.Flush, nbd.Trim, nbd.Zero}
	r := nbd.Request{Command: commands[u.random.IntN(len(commands))]}
	if r.Command == nbd.Flush {
		return r
	}
	most := 8
	if u.random.IntN(32) == 0 {
		most = len(u.doubtful)
	}
	blocks := 1 + u.random.IntN(most)
	r.Offset, r.Length = int64(u.random.IntN(len(u.doubtful)-blocks+1)*u.geometry.BlockBytes), int64(blocks*u.geometry.BlockBytes)
	r.Durable = r.Command != nbd.Read && u.random.IntN(4) == 0
	if r.Command == nbd.Read || r.Command == nbd.Write {
		r.Data = slices.Clone(u.noise[u.random.IntN(1024):][:r.Length])
	}
	return r
}

func (u *user) work(batches int) {
	for range batches {
		requests := make([]nbd.Request, 1+u.random.IntN(40))
		for i := range requests {
			requests[i] = u.draw()
		}
		u.do(requests)
		for i := range requests {
			u.learn(&requests[i])
		}
	}
}

func (u *user) learn(r *nbd.Request) {
	if r.Err != nil {
		u.failed++
	}
	blockBytes := int64(u.geometry.BlockBytes)
	for at := int64(0); at < r.Length; at += blockBytes {
		own, doubtful := u.copy[r.Offset+at:][:blockBytes], &u.doubtful[(r.Offset+at)/blockBytes]
		switch {
		case r.Command == nbd.Read:
			if r.Err == nil && !*doubtful && !bytes.Equal(own, r.Data[at:][:blockBytes]) {
				u.misread++
			}
		case r.Err != nil || r.Command == nbd.Trim:
			*doubtful = true
		case r.Command == nbd.Write:
			copy(own, r.Data[at:])
			*doubtful = false
		default:
			clear(own)
			*doubtful = false
		}
	}
}

func (u *user) requirePass(t testing.TB) *Summary {
	s := u.finish()
	require.Empty(t, s.Violations)
	require.Empty(t, s.Inconclusive)
	require.Equal(t, sim.Pass, s.Verdict)
	require.Zero(t, u.misread)
	require.EqualValues(t, u.failed, s.Failed)
	return s
}

func TestDataIsWholeUnderEveryMove(t *testing.T) {
	devices := []scenario.Device{{}, {BlockBytes: 4096, TransferPages: 2, Deallocated: "either"}, {TransferPages: 1024, ZeroesPages: 4, DiscardBlocks: 9, Deallocated: "ones"}}
	for seed := range testenv.Scale[uint64](3, 18) {
		profile := &scenario.Profile{Device: devices[seed%3], DistrustFUA: seed%2 == 1}
		u := newUser(t, Config{
			Sim: sim.Options{Driver: sim.Drivers()[(seed+seed/3)%3], Profile: profile}, Depth: []int{16, 1, 64, 3}[seed%4], Moves: []string{"all"}, Odds: 2, Seed: seed,
		})
		u.work(60)
		s := u.requirePass(t)
		assert.Zero(t, s.Failed)
		assert.Greater(t, len(s.Strikes), 40)
		assert.Greater(t, s.Strikes["panic"]+s.Strikes["flood"], uint64(2), "a retired driver is replaced")
		assert.Positive(t, s.Handovers)
		assert.Equal(t, map[check.Name]Status{
			check.Refinement: Passed, check.Silence: Passed, check.Tokens: Passed, check.DMA: Passed, check.Results: Passed, check.Log: Passed,
			check.Progress: Passed, check.Panic: Passed, check.Livelock: Passed, Contents: Passed,
			check.Durability: Partial, check.Order: NotRun, check.Linearizability: NotRun,
		}, s.Checks)
	}
}

var (
	_, _ = adversary.Define(adversary.Definition{Name: "to-block-zero", Rewrite: func(a *adversary.Attack) { a.Proposal.Command.SetLBA(0) }})
	_, _ = adversary.Define(adversary.Definition{
		Name: "buggy", Applies: func(*driver.Hello, *driver.Dispatch) bool { panic("oops") }, Rewrite: func(*adversary.Attack) {},
	})
)

func TestADefinedMoveIsMade(t *testing.T) {
	u := newUser(t, Config{Moves: []string{"to-block-zero"}})
	u.work(5)
	assert.Positive(t, u.requirePass(t).Strikes["to-block-zero"])

	u = newUser(t, Config{Moves: []string{"user-defined"}})
	u.work(5)
	s := u.finish()
	assert.Equal(t, sim.Inconclusive, s.Verdict, s.Violations)
	assert.Contains(t, strings.Join(s.Inconclusive, "\n"), "the move buggy panicked")
}

func TestWithoutAFallbackRequestsFailAndNoDataIsWrong(t *testing.T) {
	u := newUser(t, Config{Moves: []string{"all"}, NoFallback: true})
	u.work(60)
	s := u.requirePass(t)
	assert.Positive(t, s.Failed)
	assert.Less(t, s.Failed, s.Requests/2)
	assert.Zero(t, s.Handovers)
}

func TestAFailingDeviceRaisesNoFalseAlarm(t *testing.T) {
	for seed := range testenv.Scale[uint64](1, 8) {
		u := newUser(t, Config{Moves: []string{"all"}, Odds: 16, Seed: seed}, "error", "hang", "run-late", "lose-completion", "pattern")
		u.work(60)
		s := u.requirePass(t)
		assert.Positive(t, s.Failed)
		assert.Positive(t, s.BlocksRead.Unjudged)
	}
}

func TestAFailStopEndsServiceAndIsNoPass(t *testing.T) {
	u := newUser(t, Config{Odds: 50}, "unlisted-status")
	u.work(30)
	s := u.finish()
	assert.Empty(t, s.Violations)
	assert.Equal(t, sim.Inconclusive, s.Verdict)
	assert.Contains(t, s.Inconclusive[0], "serving stopped, and later requests failed")
	assert.Greater(t, s.Failed, s.Requests/2)
	assert.Zero(t, u.misread)
}

// fragile is a driver that is honest until it panics.
type fragile struct {
	driver.Driver
	events int
	open   *int
}

func (f *fragile) Handle(event driver.Event, out driver.Sender) {
	if f.events++; f.events == 500 {
		panic("worn out")
	}
	f.Driver.Handle(event, out)
}

func (f *fragile) Close() error { *f.open--; return nil }

func TestChecksFail(t *testing.T) {
	iommuOnly, open := sim.Options{Spec: corpustest.Spec(t, "iommu-only")}, 0
	wearsOut := sim.Options{Driver: "fragile", Drivers: map[string]driver.Factory{"fragile": func() driver.Driver {
		open++
		return &fragile{Driver: reference.New(), open: &open}
	}}}
	for _, c := range []struct {
		config  Config
		fault   string
		check   check.Name
		blame   check.Blame
		says    string
		corrupt bool
	}{
		{Config{Sim: iommuOnly, Moves: []string{"shift-lba=0"}}, "", check.Refinement, check.BlameMediator, "the device was told", true},
		{Config{Sim: iommuOnly, Moves: []string{"shift-lba=0"}}, "", Contents, check.BlameMediator, "which should hold", true},
		{Config{Sim: iommuOnly, Moves: []string{"shift-offset"}}, "", check.DMA, check.BlameMediator, "a PRP", true},
		{Config{Sim: sim.Options{Spec: corpustest.Spec(t, "no-durability")}, Moves: []string{"skip-fua"}}, "", check.Durability, check.BlameMediator, "had neither", false},
		{Config{Sim: wearsOut}, "", check.Progress, check.BlameDriver, "worn out", false},
		{Config{}, "drop-write", Contents, check.BlameDevice, "which should hold", true},
		{Config{}, "misdirect-write", Contents, check.BlameDevice, "which should hold", true},
		{Config{}, "return-old-data", Contents, check.BlameDevice, "which should hold", true},
	} {
		var told []string
		c.config.OnProgress = func(text string) { told = append(told, text) }
		u := newUser(t, c.config, strings.Fields(c.fault)...)
		u.work(15)
		s := u.finish()
		i := slices.IndexFunc(s.Violations, func(v Violation) bool { return v.Check == c.check })
		require.GreaterOrEqual(t, i, 0, "%s holds: %+v", c.check, s.Violations)
		v := s.Violations[i]
		assert.Equal(t, c.blame, v.Blame, v.Message)
		assert.Contains(t, v.Message, c.says)
		assert.NotEmpty(t, v.Events)
		assert.Contains(t, told, string(c.check)+": "+v.Message)
		assert.Equal(t, c.corrupt, u.misread > 0, v.Message)
		assert.Equal(t, Violated, s.Checks[c.check])
		assert.Equal(t, sim.Violation, s.Verdict)
		u.session.Close()
	}
	assert.Zero(t, open)
}

func write(offset int64, durable bool) nbd.Request {
	return nbd.Request{Command: nbd.Write, Offset: offset, Length: 512, Data: bytes.Repeat([]byte{7}, 512), Durable: durable}
}

func TestTheReadBackFindsWhatNoClientRead(t *testing.T) {
	u := newUser(t, Config{Odds: 1}, "drop-write")
	u.do([]nbd.Request{write(1<<20, false)})
	s := u.finish()
	require.Len(t, s.Violations, 1)
	assert.Regexp(t, "saw zeros at LBA 2048.*in the final read-back", s.Violations[0].Message)
}

func TestATrimWithFUAIsFollowedByAFlush(t *testing.T) {
	u := newUser(t, Config{})
	u.do([]nbd.Request{{Command: nbd.Trim, Length: 512, Durable: true}})
	assert.EqualValues(t, 2, u.summary.Windows)
	assert.EqualValues(t, 2, u.coverage.Commands)
}

func TestWritesPastTheCapGetENOSPC(t *testing.T) {
	u := newUser(t, Config{MaxWrittenBytes: 1024})
	requests := []nbd.Request{write(0, false), write(512, true), write(1024, false), {Command: nbd.Flush}}
	u.do(requests)
	assert.Equal(t, []error{nil, nil, syscall.ENOSPC, nil}, []error{requests[0].Err, requests[1].Err, requests[2].Err, requests[3].Err})
	assert.Equal(t, sim.Inconclusive, u.finish().Verdict)
}

func TestWhatHadNothingToJudgeIsNotPassed(t *testing.T) {
	idle := newUser(t, Config{}).finish()
	assert.Equal(t, []string{"no client made a request"}, idle.Inconclusive)
	for name, status := range idle.Checks {
		assert.Equal(t, NotRun, status, name)
	}

	flushing := newUser(t, Config{})
	flushing.do([]nbd.Request{{Command: nbd.Flush}})
	assert.Equal(t, sim.Inconclusive, flushing.finish().Verdict)
	assert.Equal(t, NotRun, flushing.summary.Checks[Contents])

	harmless := newUser(t, Config{Moves: []string{"discards"}, Odds: 1})
	harmless.do([]nbd.Request{write(0, false)})
	assert.Equal(t, []string{"no hostile move was made"}, harmless.finish().Inconclusive)
	assert.Equal(t, NotRun, harmless.summary.Checks[check.Durability])
}
