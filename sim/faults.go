package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// The fault model. It permits a command that fails with any status after doing
// all, part or none of its work; one that is slow, never runs, runs at the last
// moment of a reset, or runs and is never answered; a completion that is doubled
// or answers nothing; a controller that dies, is removed, or will not reset or come
// up; a log that cannot be written; and a mapping that cannot be made or undone.
// It leaves out faults of memory, and an IOMMU that translates wrongly. A device
// that lies is outside the guarantee, so lies are told only on request.

type fault uint8

const (
	// These strike a request's next command.
	faultError fault = iota
	faultUnlistedStatus
	faultPattern
	faultHang
	faultRunLate
	faultLoseCompletion
	faultDoubleCompletion
	faultIgnoreFlush
	faultIgnoreFUA
	faultMisdirectWrite
	faultDropWrite
	faultOldData
	// This one strikes the client's call.
	faultBadRequest
	// This one answers a request's last command again, at once.
	faultRepeatCompletion
	// These name no request.
	faultStrayCompletion
	faultFatal
	faultJamReset
	faultLogFull
	faultLogSyncFails
	// These are the quirk.Failure values, in their order.
	faultMapFails
	faultUnmapFails
	faultRemoved
	faultNeverReady
	faultFatalStart
	faultAdminError
	faultAdminHang
	faultAdminFatal
	faultAdminWrongID
	faultAdminSlow
	faultUnusable
	faultOtherDrive
	// These come from the mediator's host.
	faultRandomFails
	faultBadConfig
	faultClose
	faultCount
)

var faults = [faultCount]struct {
	name  string
	class trace.FaultClass
	lie   model.Lie
}{
	faultError:            {name: "error", class: trace.CommandFault},
	faultUnlistedStatus:   {name: "unlisted-status", class: trace.CommandFault},
	faultPattern:          {name: "pattern"},
	faultHang:             {name: "hang", class: trace.ControllerFault},
	faultRunLate:          {name: "run-late", class: trace.ControllerFault},
	faultLoseCompletion:   {name: "lose-completion", class: trace.ControllerFault},
	faultDoubleCompletion: {name: "double-completion", class: trace.ControllerFault},
	faultIgnoreFlush:      {"ignore-flush", trace.DeviceLie, model.IgnoreFlush},
	faultIgnoreFUA:        {"ignore-fua", trace.DeviceLie, model.IgnoreFUA},
	faultMisdirectWrite:   {"misdirect-write", trace.DeviceLie, model.MisdirectWrite},
	faultDropWrite:        {"drop-write", trace.DeviceLie, model.DropWrite},
	faultOldData:          {"return-old-data", trace.DeviceLie, model.ReturnOldData},
	faultRepeatCompletion: {name: "repeat-completion", class: trace.ControllerFault},
	faultStrayCompletion:  {name: "stray-completion", class: trace.ControllerFault},
	faultFatal:            {name: "fatal", class: trace.ControllerFault},
	faultJamReset:         {name: "jam-reset", class: trace.ControllerFault},
	faultLogFull:          {name: "log-full", class: trace.LogFault},
	faultLogSyncFails:     {name: "log-sync-fails", class: trace.LogFault},
	faultBadRequest:       {name: "bad-request", class: trace.Misuse},
	faultMapFails:         {name: "map-fails", class: trace.MapFault},
	faultUnmapFails:       {name: "unmap-fails", class: trace.UnmapFault},
	faultRemoved:          {name: "removed", class: trace.Removal},
	faultNeverReady:       {name: "never-ready", class: trace.BringUpFault},
	faultFatalStart:       {name: "fatal-start", class: trace.BringUpFault},
	faultAdminError:       {name: "admin-error", class: trace.BringUpFault},
	faultAdminHang:        {name: "admin-hang", class: trace.BringUpFault},
	faultAdminFatal:       {name: "admin-fatal", class: trace.BringUpFault},
	faultAdminWrongID:     {name: "admin-wrong-id", class: trace.BringUpFault},
	faultAdminSlow:        {name: "admin-slow"},
	faultUnusable:         {name: "unusable", class: trace.BringUpFault},
	faultOtherDrive:       {name: "other-drive", class: trace.OtherDrive},
	faultRandomFails:      {name: "random-fails", class: trace.RandomFault},
	faultBadConfig:        {name: "bad-config", class: trace.Misuse},
	faultClose:            {name: "close", class: trace.Closing},
}

// The statuses of a fault that gives none.
const (
	defaultErrorStatus    = nvme.StatusInternal
	defaultUnlistedStatus = nvme.Status(0x7c0) // the vendor's own
)

func (f fault) String() string { return faults[f].name }

func (f fault) namesRequest() bool { return f <= faultRepeatCompletion }

func faultNamed(name string) (fault, bool) {
	for f := range faultCount {
		if f.String() == name {
			return f, true
		}
	}
	return 0, false
}

// Lies lists the ways in which the device can be made to lie.
func Lies() (names []string) {
	for f := faultIgnoreFlush; f <= faultOldData; f++ {
		names = append(names, f.String())
	}
	return names
}

func resolveFault(step *scenario.Step) error {
	f, ok := faultNamed(step.Name)
	switch {
	case !ok:
		var known []fault
		for f := range faultCount {
			known = append(known, f)
		}
		return unknownName("fault", step.Name, namesOf(known))
	case f.namesRequest() && step.Request == 0:
		return fmt.Errorf("the fault %v needs a request", f)
	case !f.namesRequest() && step.Request != 0:
		return fmt.Errorf("the fault %v takes no request", f)
	}
	return nil
}

// armedFault waits for a request's next command.
type armedFault struct {
	fault   fault
	status  nvme.Status
	pattern uint64
}

func (w *world) noteFault(f fault, request trace.RequestID) {
	w.coverage.faults[f]++
	w.sprung(scenario.RequestID(request), func(a *ambush) bool {
		return a.step.Verb == scenario.Fault && a.step.Name == f.String()
	})
	// One with no class only chooses among the things that a good device may do.
	if faults[f].class != 0 {
		w.disturbed = true
		w.recorder.Add(&trace.Fault{Name: f.String(), Class: faults[f].class, Request: request})
	}
}

func (w *world) inject(r *request, step *scenario.Step) error {
	switch f, _ := faultNamed(step.Name); f {
	case faultRepeatCompletion:
		if r.completedIn != w.resets {
			return errors.New("the device has completed no command of it since its last reset")
		}
		return w.postUnearned(f, r, r.completed, nvme.Status(step.Status))
	case faultStrayCompletion:
		return w.postUnearned(f, r, nvme.CommandID(step.Argument), nvme.Status(step.Status))
	case faultFatal:
		w.noteFault(f, 0)
		w.controller.Fail()
		w.controllerFailed = true
	case faultJamReset:
		w.noteFault(f, 0)
		w.controller.JamReset(true)
	case faultLogFull, faultLogSyncFails:
		if w.log.sync == trace.LogInMemory {
			return errors.New("the log is in memory")
		}
		if f == faultLogFull {
			w.log.fullArmed, w.log.fullAfterBytes = true, step.Argument
		} else {
			w.log.syncFailArmed = true
		}
	default:
		if !f.namesRequest() {
			return w.injectMishap(f, step.Argument)
		}
		if f == faultBadRequest && r.state != unsubmitted {
			return errors.New("the request has been submitted")
		}
		r.faults = append(r.faults, armedFault{f, nvme.Status(step.Status), step.Argument})
	}
	return nil
}

// postUnearned posts a completion that answers no command, and has the mediator find it.
func (w *world) postUnearned(f fault, r *request, id nvme.CommandID, status nvme.Status) error {
	switch {
	case w.mediator == nil || w.stopped || w.controllerFailed:
		return errDown
	case slices.ContainsFunc(w.commands, func(c command) bool { return c.raw.ID() == id }):
		return errors.New("a command with that id is outstanding, so nothing could tell the completion from its own")
	}
	w.noteFault(f, r.id)
	w.controller.Post(id, status)
	w.poll()
	return nil
}

// applyFaults spends the faults armed on a command's request, and says whether and how it runs now.
func (w *world) applyFaults(c *command) (how model.Execution, runs bool) {
	r := c.request
	if len(r.faults) == 0 {
		return how, true
	}
	var hangs, lingers bool
	r.faults = slices.DeleteFunc(r.faults, func(armed armedFault) (spent bool) {
		switch lie := faults[armed.fault].lie; {
		case lie != 0 && !lie.Applies(c.raw):
			return false
		case lie != 0:
			how.Lie = lie
		case armed.fault == faultError:
			how.Status = cmp.Or(armed.status, defaultErrorStatus)
		case armed.fault == faultUnlistedStatus:
			how.Status = cmp.Or(armed.status, defaultUnlistedStatus)
		}
		how.Pattern |= armed.pattern
		hangs, lingers = hangs || armed.fault == faultHang, lingers || armed.fault == faultRunLate
		c.stuck = c.stuck || hangs || lingers || armed.fault == faultLoseCompletion
		c.doubled = c.doubled || armed.fault == faultDoubleCompletion
		w.noteFault(armed.fault, r.id)
		return true
	})
	if lingers {
		w.controller.Linger(c.raw.ID(), how)
	}
	return how, !hangs && !lingers
}
