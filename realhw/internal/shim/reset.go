package shim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
)

// readyGrace is added to the timeout that a drive states, which may be 0.
const readyGrace = 500 * time.Millisecond

// configure writes CC, and returns when the drive has started or reset. A slow reset thus
// costs the run no virtual time, in which the deadlines of its requests would pass.
func (s *Shim) configure(value uint32) {
	enables, wasEnabled := value&nvme.CCEnable != 0, s.fence.ReadRegister(nvme.RegCC)&nvme.CCEnable != 0
	if !enables {
		if s.resetIgnored = s.jammed && wasEnabled; s.resetIgnored {
			return
		}
		for i := 0; s.DrainsBeforeReset && i < len(s.sent); i++ {
			s.awaitCompletion(s.sent[i].id)
		}
		s.queues, s.failed = queues{}, false
	}
	s.Bus.WriteRegister(nvme.RegCC, value)
	switch {
	case enables:
		s.awaitStatus("start", func(status uint32) bool { return status&(nvme.CSTSReady|nvme.CSTSFatal) != 0 })
	case wasEnabled:
		s.awaitStatus("reset", func(status uint32) bool { return status&nvme.CSTSReady == 0 || status == ^uint32(0) })
	}
}

func (s *Shim) awaitStatus(change string, isOver func(status uint32) bool) {
	if !s.await(s.readyTimeout+readyGrace, func() bool { return isOver(s.fence.ReadRegister(nvme.RegCSTS)) }) {
		s.Timeout = cmp.Or(s.Timeout, fmt.Errorf("the drive did not %s in the %v that it states", change, s.readyTimeout))
	}
}
