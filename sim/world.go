package sim

import (
	"fmt"
	"math/rand/v2"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/internal/payload"
	"github.com/doorbell/doorbell/sim/internal/playback"
	"github.com/doorbell/doorbell/sim/internal/tap"
	"github.com/doorbell/doorbell/sim/internal/tracebuf"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// world is everything around the mediator in one run: the client, the drivers,
// the device, the log's storage and the time.
type world struct {
	run

	// What follows is memory that outlives a run.
	recorder       tracebuf.Recorder
	coverage       Coverage
	tap            tap.Tap
	model          *model.Controller
	quirks         faultybus.Bus
	tokenStream    rand.ChaCha8
	requests       requestTable
	buffers        payload.Pool
	log            logTap
	reel           playback.Reel
	spareMail      *message
	spareSideBytes int
	adversaries    []*adversary.Driver
	observation    driver.Observation
	verdict        driver.Verdict
	runs           []trace.Run
}

// run is the part of the world that starts from zero each time.
type run struct {
	options  Options
	geometry scenario.Device
	settings scenario.Mediator
	stamper  payload.Stamper

	controller Controller
	terms      Terms
	// initial is what the blocks hold before the run.
	initial trace.Content

	// mediator is nil from a crash until the restart.
	mediator *mediator.Mediator
	stopped  bool
	// needsAudit holds from a power cut until the read-back.
	needsAudit bool
	// quiet suspends all faults, for the read-back.
	quiet bool
	// over is set when the run cannot go on.
	over bool

	guests     []*guest
	foreigners foreigners
	waste      waste
	auditor    *guest
	coalition  adversary.Coalition
	tokens     map[scenario.TokenID]driver.Token
	// attachments counts the adversaries that this run has used.
	attachments int

	pending []*request
	lent    []*payload.Buffer // those that the device may still reach, of requests that are over
	// addressed is what the read-back covers. Its first addressedEarlier spans date from before the last one.
	addressed        []span
	addressedEarlier int
	commands         []command
	// resets counts the times that the controller has lost its queues.
	resets int
	// unpolled holds from the posting of a completion until the mediator polls.
	unpolled bool
	// mail counts the messages on their way; delivering is the one in the mediator's hands.
	mail       int
	delivering *message
	// hostileMessages counts all that moves have sent.
	hostileMessages int
	// uncompared holds from a refusal until the watched memory has been compared.
	uncompared bool
	news       []news
	newsRead   int

	mishaps          mishaps
	armedCrashes     []armedCrash
	pointsPassed     int
	disturbed        bool // some fault or crash has struck
	controllerFailed bool // until its next reset
	// scripted is set when the steps come from a scenario or go into one. Then stepIndex counts them.
	scripted  bool
	stepIndex int
	ambushes  ambushes
	// complaint is the last error that trusted code has returned since a step looked for one.
	complaint error
	// stepsSinceRequest counts the steps since a request was last submitted or ended, and stepsIdle those since that or a finished piece.
	stepsSinceRequest, stepsIdle int
	// limitReached is why the run is over, if it met a limit of the simulator's.
	limitReached error
	// readBacks counts those after power cuts.
	readBacks int
}

// tokenKey keys the simulated tokens. No decision and no driver has any part in that stream.
var tokenKey = [32]byte([]byte("doorbell: the simulator's tokens"))

// begin sets up a run, and starts its first mediator.
func (w *world) begin(setting *scenario.Scenario, options Options) error {
	w.releaseDrivers()
	w.abandonRequests()
	w.returnBuffers()
	// One that this run does not need would keep an earlier run's driver and mediator alive.
	w.adversaries = slices.Delete(w.adversaries, w.attachments, len(w.adversaries))
	w.run = run{
		options: options, geometry: setting.Device.Filled(), settings: setting.Mediator.Filled(),
		foreigners: newForeigners(setting),
		pending:    w.pending[:0], addressed: w.addressed[:0], commands: w.commands[:0], news: w.news[:0],
	}
	w.recorder.Reset()
	w.reel.Rewind()
	w.coverage.reset()
	w.requests.reset()
	w.tokenStream.Seed(tokenKey)
	w.log.reset(w)
	bus, err := w.connect()
	if err != nil {
		return setting.Errorf(setting.Device.Line, "%v", err)
	}
	w.stamper = payload.Stamper{BlockBytes: w.geometry.BlockBytes, Execution: w.terms.Execution}
	w.tap.Attach(bus, w.geometry.BlockBytes, &w.recorder, (*busWatcher)(w))
	w.describeSetup()
	for _, d := range setting.DriversOrDefault() {
		w.guests = append(w.guests, &guest{world: w, id: trace.DriverID(d.ID), name: d.Name, fallback: d.Fallback, isHosted: d.Hosted})
	}
	w.ensureUp()
	w.pointsPassed = 0 // no step can have armed a crash yet
	return nil
}

// clock is the virtual time. Only a reset sleeps.
type clock world

func (c *clock) Now() time.Duration {
	(*world)(c).tamper()
	return c.recorder.Now
}

func (c *clock) Sleep(d time.Duration) {
	(*world)(c).spend()
	c.recorder.Now += max(d, 0)
	if c.options.Drive != nil && !c.quirks.Stalls() {
		c.options.Drive.Sleep(d)
	}
}

// catch ends whatever was under way: at a crash, a livelock or a panic. It must be deferred.
func (w *world) catch() {
	switch cause := recover().(type) {
	case nil:
	case armedCrash:
		w.crash(cause)
	case outOfSteps:
		w.recorder.Add(&trace.Livelock{Steps: maxIdleSteps})
		w.over = true
	case atStepLimit:
		w.limitReached, w.over = errTooManyPieces, true
	default:
		w.recorder.Add(&trace.Panic{Message: fmt.Sprintf("%v, in %s", cause, panicSite())})
		w.over = true
	}
}

func (w *world) guard(action func()) {
	defer w.catch()
	action()
}

// panicSite names the function that is panicking. It has no address in it, so traces stay comparable.
func panicSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") || !more {
			return fmt.Sprintf("%s (%s:%d)", path.Base(frame.Function), path.Base(frame.File), frame.Line)
		}
	}
}
