package sim

import (
	"errors"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Mishaps are the faults of the mediator's surroundings: the bus, a controller that
// is coming up, the source of tokens, and the program that embeds it.

var errNoEntropy = errors.New("the source of randomness failed")

// mishaps holds those that are armed, but for the bus's.
type mishaps struct {
	randomFails, badConfig bool
	configFlaw             uint64
	// unmapFailed holds until the next start. Any buffer may then be one that the device can still reach.
	unmapFailed bool
}

func (f fault) isMishap() bool { return f >= faultMapFails }

func (f fault) isOfBus() bool { return f >= faultMapFails && f <= faultOtherDrive }

// patterns is how many of a mishap's or a bad request's patterns are worth drawing.
func (f fault) patterns() uint64 {
	switch f {
	case faultBadRequest:
		return uint64(len(requestFlaws))
	case faultBadConfig:
		return uint64(len(configFlaws))
	case faultUnusable:
		return uint64(faultybus.Flaws)
	case faultMapFails, faultUnmapFails, faultRemoved, faultAdminError, faultAdminHang, faultAdminFatal, faultAdminWrongID, faultAdminSlow:
		return 7 // a bring-up gives none of them more chances
	}
	return 1
}

// provoke brings about what a mishap lies in wait for: with choice 0 a start, with 1
// a reset, and with 2 nothing, where the mishap can do without.
func (s *scribe) provoke(f fault, choice uint64) {
	switch needsOne := f > faultUnmapFails; {
	case f == faultClose, choice == 2 && !needsOne:
	case f == faultOtherDrive, choice == 1 && f.isOfBus():
		s.do(scenario.Step{Verb: scenario.Fault, Name: faultFatal.String()})
	case f != faultRandomFails || choice == 0:
		s.do(scenario.Step{Verb: scenario.Crash})
	}
}

func (w *world) injectMishap(f fault, argument uint64) error {
	switch {
	case f == faultClose:
		return w.closeMediator()
	case f == faultRandomFails:
		w.mishaps.randomFails = true
	case f == faultBadConfig:
		w.mishaps.badConfig, w.mishaps.configFlaw = true, argument
	default:
		w.quirks.Arm(faultybus.Failure(f-faultMapFails), argument)
	}
	return nil
}

// mend does what an operator would, after a start has failed.
func (w *world) mend() {
	w.controller.JamReset(false)
	w.quirks.Mend()
}

func (w *world) closeMediator() error {
	if w.mediator == nil {
		return errDown
	}
	w.noteFault(faultClose, 0)
	// What it leaves undone shows on the bus, whatever it returns.
	err := w.mediator.Close()
	w.noteStop(w.mediator.Err())
	w.noteError(err)
	w.drain()
	return nil
}

// quirkHost is the world as the quirks see it.
type quirkHost world

func (h *quirkHost) MemoryAt(address device.IOVA) []byte { return h.tap.MemoryAt(address) }

func (h *quirkHost) Admits(failure faultybus.Failure) bool {
	w, f := (*world)(h), faultMapFails+fault(failure)
	// A mediator that is starting has no earlier drive to compare with.
	if w.quiet || f == faultOtherDrive && w.mediator == nil {
		return false
	}
	w.noteFault(f, 0)
	w.controllerFailed = w.controllerFailed || f == faultRemoved
	w.mishaps.unmapFailed = w.mishaps.unmapFailed || f == faultUnmapFails
	return true
}

// randomSource is the world as the mediator's source of tokens.
type randomSource world

func (s *randomSource) Read(into []byte) (int, error) {
	if w := (*world)(s); w.mishaps.randomFails && !w.quiet {
		w.mishaps.randomFails = false
		w.noteFault(faultRandomFails, 0)
		return 0, errNoEntropy
	}
	return s.tokenStream.Read(into)
}
