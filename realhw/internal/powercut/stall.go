package powercut

import (
	"errors"
	"time"
)

const (
	// After stillTime with no completion, the drive has stalled.
	stillTime = 250 * time.Millisecond
	// maxStallRequests ends the wait for a drive that does not stall.
	maxStallRequests = 4096
	// killTimeout is how long the rig may take to kill QEMU.
	killTimeout = time.Minute
)

// cutStalledDrive is the cut in the rig. QEMU works off a full queue in less time than it takes to have it
// killed. So its storage stalls first, and the cut comes when the controller holds all the commands that it can.
func (w *cutWriter) cutStalledDrive() error {
	if err := w.Stall(); err != nil {
		return err
	}
	clock := w.drive.Clock
	w.lastAckAt = clock.Now()
	for limit := w.acknowledged + maxStallRequests; w.acknowledged < limit; {
		// Read first, so that a pause of this process does not pass for one of the drive.
		now := clock.Now()
		if err := w.step(); err != nil {
			return err
		}
		if now > w.lastAckAt+stillTime {
			break
		}
		// The guest has one processor, and another process passes our requests on to the host.
		clock.Sleep(time.Millisecond)
	}
	if err := w.recorder.Sync(); err != nil {
		return err
	}
	if err := w.Cut(w.ctx); err != nil {
		return err
	}
	clock.Sleep(killTimeout)
	return errors.New("the guest asked for a cut, but QEMU was not killed")
}
