// Package hostile decides when and how the model executes and completes each I/O command of a native driver.
//
// It always uses the freedoms that NVMe gives a controller: commands run in any order, a write may or may not
// be durable at once, and a discard may keep any block. On request it adds [Fault]s and one lie.
//
// Its choices come from a seed, but which command meets which choice depends on the guest's timing.
// It starts no goroutine and reads no clock.
package hostile

import (
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

// Config describes one run, over all its boots.
type Config struct {
	Seed   uint64
	Faults []Fault
	Lie    model.Lie
	// Timeout is the driver's, for a command.
	Timeout    time.Duration
	BlockBytes int
	// FinalErrorsFrom is the first block at which a [FinalError] can strike.
	FinalErrorsFrom nvme.LBA
	// GapCommands is the fewest commands from the start of one stall to the next. The most is about twice that.
	GapCommands int
}

// Device drives a controller that is [model.Config.Manual]. That controller's watcher must call Fetched, Ended and Reset.
type Device struct {
	// Struck counts each fault, and LiesTold the commands that the lie was told of.
	Struck   map[Fault]uint64
	LiesTold uint64
	// StrayAbort describes the first Abort of a command that the controller had not seen for half a timeout, or ever.
	// The driver has then lost a doorbell or a completion.
	StrayAbort string
	// WasPaused says that half a timeout has passed between two steps while a command waited.
	WasPaused bool

	config     Config
	controller *model.Controller
	source     choice.Source
	commands   []*command
	isHeld     bool
	// now is the time of the latest step, and seenAt when each id was last in the controller.
	now    time.Duration
	seenAt map[name]time.Duration
	stalls
	failures
	burst
}

// name is a command's queue and id, as an Abort gives them.
type name uint32

func nameOf(job *model.Job) name { return name(job.Command.ID())<<16 | name(job.Queue) }

// command is one that the controller has fetched.
type command struct {
	model.Job
	isExecuted, hasEnded bool
	// stall is the fault that keeps it from completing, if any.
	stall     Fault
	stalledAt time.Duration
}

// New returns a device for a controller that has no command yet.
func New(controller *model.Controller, config Config) *Device {
	d := &Device{Struck: map[Fault]uint64{}, seenAt: map[name]time.Duration{}, config: config, controller: controller, source: choice.Seed(config.Seed)}
	d.planStalls()
	return d
}

// Fetched takes every command, since an Abort ends the wait of a late completion.
func (d *Device) Fetched(job model.Job) {
	const adminAbort, adminEventRequest = 0x08, 0x0c
	if job.Queue != 0 {
		d.commands, d.burst.hasGrown = append(d.commands, &command{Job: job}), true
	} else if job.Command.Opcode() == adminAbort {
		d.abort(name(job.Command.Dword(10)))
	} else if job.Command.Opcode() == adminEventRequest {
		d.recovery = 0
	}
}

func (d *Device) abort(target name) {
	i := slices.IndexFunc(d.commands, func(c *command) bool { return nameOf(&c.Job) == target })
	switch seenAt, wasSeen := d.seenAt[target]; {
	case i >= 0 && d.commands[i].stall == LateCompletion:
		d.commands[i].stall = ""
	case i < 0 && (!wasSeen || d.now-seenAt > d.config.Timeout/2) && d.StrayAbort == "":
		d.StrayAbort = fmt.Sprintf("command id %d of queue %d", target>>16, uint16(target))
	}
}

// Ended takes a command that was completed or dropped.
func (d *Device) Ended(job model.Job) {
	if i := slices.IndexFunc(d.commands, func(c *command) bool { return c.Ticket == job.Ticket }); i >= 0 {
		d.seenAt[nameOf(&job)] = d.now
		if d.commands[i].hasEnded = true; d.commands[i] == d.stalled {
			d.endStall()
		}
		d.commands = slices.Delete(d.commands, i, i+1)
	}
}

// Reset takes the news of a reset.
func (d *Device) Reset() {
	d.endStall()
	d.recovery = recoveryCommands
}

// Step executes some commands and completes some. It reports whether another step could do more at once.
func (d *Device) Step(now time.Duration) (isBusy bool) {
	d.WasPaused = d.WasPaused || len(d.commands) > 0 && now-d.now > d.config.Timeout/2
	if d.now = now; d.burst.isGathering(len(d.commands), now) {
		return true
	}
	turn := slices.Clone(d.commands)
	choice.Shuffle(&d.source, turn)
	for _, c := range turn {
		if c.stall == LateCompletion && now-c.stalledAt > 2*d.config.Timeout {
			c.stall = ""
		}
		switch {
		case !d.canAdvance(c) || d.source.OneIn(3):
		case c.isExecuted:
			// A controller that has failed by itself takes nothing until its reset.
			d.hasFailed = !d.controller.CompleteTicket(c.Ticket)
		default:
			d.execute(c, now)
		}
	}
	return slices.ContainsFunc(d.commands, d.canAdvance)
}

func (d *Device) canAdvance(c *command) bool {
	return !c.hasEnded && c.stall == "" && !d.hasFailed && !(d.isHeld && c.isExecuted)
}

func (d *Device) execute(c *command, now time.Duration) {
	switch c.stall, c.stalledAt = d.nextStall(c), now; c.stall {
	case Hang:
		return
	case Fatal:
		d.hasFailed = true
		d.controller.Fail()
		return
	}
	how := model.Execution{Pattern: d.pattern()}
	if c.Command.Opcode() != nvme.OpDatasetManagement && (!d.source.OneIn(8) || IsAboutDurability(d.config.Lie)) {
		how.Pattern = 0 // most writes stay in the cache for as long as they may
	}
	if c.stall == "" {
		d.addError(&how, &c.Command)
	}
	if how.Status == nvme.StatusSuccess && d.isTimeToLie(&c.Command) {
		how.Lie, how.Pattern = d.config.Lie, 0
		d.LiesTold++
	}
	c.isExecuted = d.controller.ExecuteTicket(c.Ticket, how)
	d.hasFailed = !c.isExecuted
}

// isTimeToLie is always true of the lies about durability, since the next honest flush would make up for one.
func (d *Device) isTimeToLie(command *nvme.Command) bool {
	lie := d.config.Lie
	return lie.Applies(command) && (IsAboutDurability(lie) || d.source.OneIn(4))
}

// IsAboutDurability reports whether only a power cut can show a lie.
func IsAboutDurability(lie model.Lie) bool { return lie == model.IgnoreFlush || lie == model.IgnoreFUA }

// pattern draws a [model.Execution.Pattern] that tears a write only at multiples of 4 KiB
// from its start, as a drive with physical sectors of that size would.
func (d *Device) pattern() (pattern uint64) {
	blocks, choices := 4096/d.config.BlockBytes, d.source.Uint64()
	for i := range 64 {
		pattern |= choices >> (i / blocks) & 1 << i
	}
	return pattern | pattern>>63<<62 // the two top bits together never tear a block
}

// Hold keeps back all completions, so that the driver fills its queues before a cut.
func (d *Device) Hold() { d.isHeld = true }

// InFlight counts the I/O commands that have not ended.
func (d *Device) InFlight() int { return len(d.commands) }

// CutPower tears some of the commands in flight, and loses about half of the cache. The guest's memory must still be there.
func (d *Device) CutPower() {
	d.takeStallBack()
	for _, c := range d.commands {
		if !c.isExecuted && d.source.OneIn(2) {
			d.controller.ExecuteTicket(c.Ticket, model.Execution{Status: nvme.StatusPowerLoss, Pattern: d.pattern()})
		}
	}
	keep := d.source.Uint64()
	if IsAboutDurability(d.config.Lie) {
		keep = 0 // or luck could make the lie true
	}
	d.controller.PowerCut(keep, 0)
	d.isHeld, d.failures, d.recovery = false, failures{}, 0
	d.endStall()
}
