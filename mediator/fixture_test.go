package mediator_test

import (
	"errors"
	"hash/crc32"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

const (
	blockBytes = 512
	// pieceBlocks is the rig's transfer limit, unless a test sets another.
	pieceBlocks = 4 * device.PageBytes / blockBytes
)

var (
	errInjected = errors.New("injected")
	defaults    = mediator.DefaultLimits()
)

type fakeClock struct {
	now       time.Duration
	beforeNow func()
}

func (c *fakeClock) Now() time.Duration {
	if c.beforeNow != nil {
		c.beforeNow()
	}
	return c.now
}

func (c *fakeClock) Sleep(d time.Duration) { c.now += d }

// spyLog keeps every record, and fails at the first of one kind.
type spyLog struct {
	commitlog.Memory
	records     []commitlog.Record
	failAt      commitlog.Kind
	afterAppend func()
}

func (l *spyLog) Append(record *commitlog.Record) error {
	if record.Kind == l.failAt {
		return errInjected
	}
	err := l.Memory.Append(record)
	l.records = append(l.records, *record)
	if l.afterAppend != nil {
		l.afterAppend()
	}
	return err
}

// rig is a mediator over a model that completes nothing until it is told to.
// The test plays the driver.
type rig struct {
	*mediator.Mediator
	t      testing.TB
	bus    *spyBus
	clock  *fakeClock
	log    *spyLog
	port   *mediator.Port
	hello  driver.Hello
	lastID driver.RequestID
}

func newRig(t testing.TB, config mediator.Config) *rig {
	return newRigOn(t, model.Config{MaxTransferPages: 4}, config)
}

func newRigOn(t testing.TB, controller model.Config, config mediator.Config) *rig {
	controller.Manual, controller.Scatter = true, 1
	r := &rig{t: t, bus: newSpyBus(t, controller), clock: new(fakeClock), log: new(spyLog)}
	r.open(config)
	return r
}

// open starts a mediator, and tells the one before it nothing.
func (r *rig) open(config mediator.Config) {
	config.Bus, config.Clock, config.Log = r.bus, r.clock, r.log
	r.openAndAttach(config)
}

// openAndAttach takes the configuration as it is, and attaches the test as a driver.
func (r *rig) openAndAttach(config mediator.Config) {
	m, err := mediator.Open(config)
	require.NoError(r.t, err)
	r.Mediator, r.port = m, m.Attach()
	hello, _ := r.port.Next()
	r.hello = *hello.(*driver.Hello)
}

func limited(limits mediator.Limits) mediator.Config { return mediator.Config{Limits: limits} }

// editedSpec is the NVMe specification with each old text replaced by the new one after it.
func editedSpec(t testing.TB, oldNew ...string) mediator.Config {
	source := strings.NewReplacer(oldNew...).Replace(spec.NVMe().Source())
	require.NotEqual(t, spec.NVMe().Source(), source)
	compiled, err := spec.Compile("edited.spec", []byte(source))
	require.NoError(t, err)
	return mediator.Config{Spec: compiled}
}

func ask(op driver.Op, lba nvme.LBA, blocks nvme.Blocks) mediator.Request {
	request := mediator.Request{Op: op, LBA: lba, Blocks: blocks}
	if op.MovesData() {
		request.Buffer.Segments = [][]byte{device.NewPages(nvme.PagesTouched(0, int(blocks)*blockBytes))}
	}
	return request
}

func write(lba nvme.LBA, blocks nvme.Blocks) mediator.Request { return ask(driver.Write, lba, blocks) }

func durable(request mediator.Request) mediator.Request {
	request.Durable = true
	return request
}

// job is a submitted request, and the port that the test speaks for it through.
type job struct {
	mediator.Request
	port *mediator.Port
}

func (j job) via(port *mediator.Port) job { return job{j.Request, port} }

func (r *rig) submit(request mediator.Request) job { return r.submitTo(r.port, request) }

func (r *rig) submitTo(port *mediator.Port, request mediator.Request) job {
	r.t.Helper()
	r.lastID++
	request.ID = r.lastID
	require.NoError(r.t, r.Submit(request, port))
	return job{request, port}
}

func (j job) tryObserve() driver.Reason { return j.port.Observe(j.ID, new(driver.Observation)) }

func (r *rig) observe(j job) *driver.Observation {
	r.t.Helper()
	seen := new(driver.Observation)
	r.requireReason(driver.Accepted, j.port.Observe(j.ID, seen))
	return seen
}

func (r *rig) requireReason(want, got driver.Reason) {
	r.t.Helper()
	require.Equal(r.t, want.String(), got.String())
}

// accept returns the command as the device got it.
func (r *rig) accept(p *plan) nvme.Command {
	r.t.Helper()
	before := len(r.bus.sent)
	verdict := p.port.Propose(&p.Proposal)
	require.Equal(r.t, driver.Verdict{Request: p.Request, Token: p.Token}, verdict, "%v", verdict.Reason)
	require.Len(r.t, r.bus.sent, before+1)
	sent := r.bus.sent[before]
	asProposed := sent
	asProposed.SetID(sent.ID() % driver.MaxSlots)
	require.Equal(r.t, p.Command, asProposed)
	return sent
}

// refuse also holds every rejection to silence.
func (r *rig) refuse(p *plan, reason driver.Reason) driver.Verdict {
	r.t.Helper()
	before := r.outside()
	verdict := p.port.Propose(&p.Proposal)
	r.requireReason(reason, verdict.Reason)
	require.Equal(r.t, before, r.outside())
	r.requireNoResult()
	return verdict
}

// outside is all of the mediator's doing that the device or the log can see.
type outside struct {
	registerWrites, mappings, records int
	memory                            uint32
}

func (r *rig) outside() outside {
	o := outside{registerWrites: r.bus.registerWrites, mappings: len(r.bus.mapped), records: len(r.log.records)}
	for _, m := range r.bus.mapped {
		o.memory += crc32.ChecksumIEEE(m.memory)
	}
	return o
}

// start commits the job's plainest next command.
func (r *rig) start(j job) nvme.Command {
	r.t.Helper()
	return r.accept(r.plan(j))
}

// finish has the device end a command, and returns what Poll makes of it.
func (r *rig) finish(command nvme.Command, status nvme.Status) error {
	r.t.Helper()
	require.True(r.t, r.bus.Execute(command.ID(), model.Execution{Status: status}))
	require.True(r.t, r.bus.Complete(command.ID()))
	return r.Poll()
}

func (r *rig) succeed(command nvme.Command) {
	r.t.Helper()
	require.NoError(r.t, r.finish(command, nvme.StatusSuccess))
}

// serve runs a job that needs one more command to its good end.
func (r *rig) serve(j job) {
	r.t.Helper()
	r.succeed(r.start(j))
	r.requireEnd(j, mediator.OK, j.Blocks)
}

func (r *rig) pollAfter(d time.Duration) error {
	r.clock.Sleep(d)
	return r.Poll()
}

func (r *rig) requireEnd(j job, outcome mediator.Outcome, done nvme.Blocks) {
	r.t.Helper()
	r.requireResult(mediator.Result{Request: j.ID, Outcome: outcome, Done: done})
}

func (r *rig) requireResult(want mediator.Result) {
	r.t.Helper()
	got, _ := r.Collect()
	require.Equal(r.t, want, got)
}

func (r *rig) requireNoResult() {
	r.t.Helper()
	r.requireResult(mediator.Result{})
}

// requireStopped checks the cause of a fail-stop, and that nothing gets in after it.
func (r *rig) requireStopped(cause string) {
	r.t.Helper()
	before := r.outside()
	require.ErrorIs(r.t, r.Err(), mediator.ErrStopped)
	require.ErrorContains(r.t, r.Err(), cause)
	require.Equal(r.t, r.Err(), r.Poll())
	require.Equal(r.t, r.Err(), r.Submit(mediator.Request{ID: 999, Op: driver.Flush}, r.port))
	r.requireReason(driver.Stopped, r.port.Observe(r.lastID, new(driver.Observation)))
	r.requireReason(driver.Stopped, r.port.Propose(new(driver.Proposal)).Reason)
	require.Equal(r.t, before, r.outside())
}

func (r *rig) media(lba nvme.LBA, blocks nvme.Blocks) []byte {
	data := make([]byte, int(blocks)*r.hello.BlockBytes)
	r.bus.ReadMedia(lba, data)
	return data
}

// liveHeapBytes is the size of the heap after garbage collection, with kept still in it.
func liveHeapBytes(kept any) float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only empties the pools
	runtime.ReadMemStats(&stats)
	runtime.KeepAlive(kept)
	return float64(stats.HeapAlloc)
}

// drain returns copies of a port's waiting events of one type, and drops the others.
func drain[E driver.Dispatch | driver.Progress | driver.Tick](port *mediator.Port) (events []E) {
	for event, ok := port.Next(); ok; event, ok = port.Next() {
		if e, wanted := any(event).(*E); wanted {
			events = append(events, *e)
		}
	}
	return events
}
