package sim

import (
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/internal/tap"
	"github.com/doorbell/doorbell/sim/trace"
)

// stage is how far the device has taken a command.
type stage uint8

const (
	fetched stage = iota
	executed
	posted
)

// command is one that is in the device and has no completion posted.
type command struct {
	request *request
	raw     *nvme.Command
	stage   stage
	// stuck commands go no further: only a reset is rid of them.
	stuck bool
	// doubled has the completion posted twice.
	doubled bool
	status  nvme.Status
}

var deallocatedReads = map[string]nvme.DeallocatedRead{
	"zeros": nvme.DeallocatedZeros, "ones": nvme.DeallocatedOnes, "either": nvme.DeallocatedUnspecified,
}

func (w *world) renewModel() (err error) {
	g := w.geometry
	config := model.Config{
		BlockBytes: g.BlockBytes, Capacity: nvme.Blocks(g.Blocks), MaxTransferPages: g.TransferPages,
		QueueEntries: g.QueueEntries, DoorbellStride: g.DoorbellStride, AtomicBlocks: nvme.Blocks(g.AtomicBlocks),
		NoCache: g.NoCache, Deallocated: deallocatedReads[g.Deallocated], ReadyPolls: g.ReadyPolls, Scatter: g.Scatter,
		MaxZeroesPages: g.ZeroesPages, MaxDiscard: nvme.Blocks(g.DiscardBlocks), Namespace: w.terms.Namespace, Manual: true,
	}
	if w.model != nil {
		return w.model.Renew(config)
	}
	w.model, err = model.New(config)
	return err
}

// commandOf returns the request's oldest command in the device, or nil.
func (w *world) commandOf(r *request) *command {
	for i := range w.commands {
		if w.commands[i].request == r {
			return &w.commands[i]
		}
	}
	return nil
}

// advance takes a request's command to a stage, first getting one committed if it has none.
func (w *world) advance(r *request, goal stage) error {
	for i := 0; w.commandOf(r) == nil && r.lane.head != nil && i < maxLeadIn; i++ {
		w.deliver(r.lane.pop())
	}
	c := w.commandOf(r)
	if c == nil || c.stuck || c.stage >= goal {
		return errNoCommand
	}
	if c.stage == fetched {
		w.execute(c)
	}
	if goal == posted && c.stuck {
		return errNoCommand
	}
	if goal == posted {
		w.post(c)
	}
	return nil
}

func (w *world) completeStep(r *request) error {
	if err := w.advance(r, posted); err != nil {
		return err
	}
	if w.mediator != nil {
		w.poll()
	}
	return nil
}

func (w *world) execute(c *command) {
	w.spend()
	how, runs := w.applyFaults(c)
	if runs && !w.controller.Execute(c.raw.ID(), how) {
		c.stuck = true // the controller has failed
	}
	c.stage, c.status = executed, how.Status
	w.noteDMAFaults()
	w.news = append(w.news, news{commandExecuted, c.request})
	w.pass(pointBetween)
}

func (w *world) post(c *command) {
	w.spend()
	if !w.controller.Complete(c.raw.ID()) {
		c.stuck = true
		return
	}
	r, id := c.request, c.raw.ID()
	w.coverage.reachIf(c != &w.commands[0], pathOutOfOrder)
	if c.doubled {
		w.controller.Post(id, c.status)
	}
	r.completed, r.completedIn = id, w.resets
	i := slices.IndexFunc(w.commands, func(other command) bool { return other.request == r })
	w.commands = slices.Delete(w.commands, i, i+1)
	w.unpolled = true
	w.pass(pointBetween)
}

func (w *world) noteDMAFaults() {
	for fault, ok := w.controller.TakeDMAFault(); ok; fault, ok = w.controller.TakeDMAFault() {
		w.recorder.Add(&trace.DMAFault{Address: trace.IOVA(fault.Address), Writing: fault.Access&device.Write != 0})
	}
}

// loseCommands is for when the controller has lost its queues.
func (w *world) loseCommands() {
	w.noteDMAFaults()
	w.commands = w.commands[:0]
	w.resets++
	w.controllerFailed = false
}

// busWatcher is the world as the tap sees it.
type busWatcher world

var busPoints = [...]point{
	tap.CallRegister: pointBeforeRegister, tap.CallDoorbell: pointBeforeDoorbell, tap.CallCompletion: pointBeforeCompletion,
	tap.CallMap: pointBeforeMap, tap.CallUnmap: pointBeforeUnmap,
}

func (b *busWatcher) Before(call tap.Call) {
	w := (*world)(b)
	w.spend()
	if call == tap.CallRegister {
		w.compareMemory() // a reset is about to change it
	}
	if call != tap.CallRead {
		w.pass(busPoints[call])
	}
}

func (b *busWatcher) After(call tap.Call) { (*world)(b).pass(busPoints[call].after()) }

func (b *busWatcher) Halted() {
	w := (*world)(b)
	w.coverage.reachIf(w.mediator != nil, pathTimeoutReset)
	w.loseCommands()
}

func (b *busWatcher) Rang(doorbell *trace.Doorbell) {
	w := (*world)(b)
	r := w.requests.get(0)
	if m := w.delivering; m != nil && m.subject != nil {
		r = m.subject
	}
	raw := (*nvme.Command)(&doorbell.Command)
	w.commands = append(w.commands, command{request: r, raw: raw})
	w.news = append(w.news, news{commandRung, r})
	w.foretell(r, raw)
	w.addressCommand(r, raw, doorbell.Side)
	w.coverCommand(r, raw, doorbell.Side)
}
