package model

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	version = 0x00020000

	// ccUnsupported covers the fields of CC (CSS, MPS, AMS) that must be 0 here.
	ccUnsupported                  = 0x3ff << 4
	ccShutdown                     = 3 << 14
	ccEntrySizes                   = 0xff << 16
	cstsShuttingDown, cstsShutDown = 1 << 2, 2 << 2
	aqaSize                        = 0xfff
)

// registers is the state that a power cut clears.
type registers struct {
	cc, aqa  uint32
	asq, acq [2]uint32

	ready, fatal, shuttingDown, shutDown bool
	// resetting lasts from the clearing of CC.EN to the fall of RDY.
	resetting bool
	jammed    bool
	// polls counts reads of CSTS since CC.EN changed, or a shutdown began.
	polls int
	// These have a bit for each interrupt vector. Only the first 32 can be masked here.
	maskedVectors  uint32
	pendingVectors uint64
}

// ReadRegister implements [device.Bus]. Reserved registers read as 0.
func (c *Controller) ReadRegister(register device.Register) uint32 {
	switch r := &c.registers; register {
	case regCAP:
		return uint32(c.capabilities)
	case regCAP + 4:
		return uint32(c.capabilities >> 32)
	case regVS:
		return version
	case regINTMS, regINTMC:
		return r.maskedVectors
	case regCC:
		return r.cc
	case regCSTS:
		if c.followEnable(); r.shuttingDown && !r.resetting {
			c.followShutdown()
		}
		return flag(r.ready, cstsReady) | flag(r.fatal, cstsFatal) | flag(r.shuttingDown, cstsShuttingDown) | flag(r.shutDown, cstsShutDown)
	case regAQA:
		return r.aqa
	case regASQ, regASQ + 4:
		return r.asq[register/4%2]
	case regACQ, regACQ + 4:
		return r.acq[register/4%2]
	}
	return 0
}

// WriteRegister implements [device.Bus]. It ignores writes to reserved or
// read-only registers, and doorbell values that make no sense.
func (c *Controller) WriteRegister(register device.Register, value uint32) {
	switch r := &c.registers; register {
	case regINTMS:
		r.maskedVectors |= value
	case regINTMC:
		r.maskedVectors &^= value
		c.sendInterrupts()
	case regCC:
		c.configure(value)
	case regAQA:
		r.aqa = value & (aqaSize<<16 | aqaSize)
	case regASQ, regASQ + 4:
		r.asq[register/4%2] = value
	case regACQ, regACQ + 4:
		r.acq[register/4%2] = value
	default:
		if register >= regDoorbells {
			c.ringDoorbell(register, value)
		}
	}
}

func (c *Controller) configure(cc uint32) {
	r := &c.registers
	was, is := r.cc&ccEnable != 0, cc&ccEnable != 0
	r.cc = cc
	if was != is {
		r.polls = 0
	}
	switch {
	case !is:
		r.resetting = true
	case !was:
		// NVMe leaves enabling in the middle of a reset undefined. Here it is fatal.
		if r.ready {
			r.fatal = true
			c.report(BadStart, nil, "CC.EN was set before CSTS.RDY had fallen")
		}
		r.resetting = false
	case cc&ccShutdown != 0 && c.alive() && !r.shuttingDown:
		r.shuttingDown, r.shutDown, r.polls = true, false, 0
		c.flushBackend()
		c.followShutdown()
	}
}

func (c *Controller) followShutdown() {
	r := &c.registers
	if r.polls++; r.polls > c.config.ReadyPolls && c.backend.running == 0 {
		c.media.destage(everything, 0)
		r.shuttingDown, r.shutDown = false, true
	}
}

// followEnable moves RDY towards CC.EN. Only reads of CSTS do, so a host that
// does not look never gets a finished reset.
func (c *Controller) followEnable() {
	r := &c.registers
	starting := r.cc&ccEnable != 0 && !r.ready && !r.fatal
	if !starting && !r.resetting {
		return
	}
	r.polls++
	switch {
	case starting:
		if r.polls > c.config.ReadyPolls {
			c.start()
		}
	case !r.ready, !r.jammed && c.backend.running == 0 && r.polls > c.config.ReadyPolls && (r.polls > 1 || !c.anyLingers()):
		c.finishReset()
	}
}

func (c *Controller) start() {
	r := &c.registers
	commands, completions := int(r.aqa&aqaSize)+1, int(r.aqa>>16)+1
	if r.cc&ccUnsupported != 0 || commands < 2 || completions < 2 {
		r.fatal = true
		c.report(BadStart, nil, "CC.EN was set with CC %#x and AQA %#x, which ask for what the controller does not offer", r.cc, r.aqa)
		return
	}
	c.submissions[adminQueue].ring = ring{base: pageAt(r.asq), entries: commands}
	admin := &c.completions[adminQueue]
	admin.create(pageAt(r.acq), completions)
	admin.interrupts = true
	r.ready = true
}

func (c *Controller) finishReset() {
	c.executeLingering()
	for queue := range c.submissions {
		c.abandonWaiting(uint16(queue))
	}
	c.dropQueues()
	r := &c.registers
	if r.ready && c.watcher.Reset != nil {
		c.watcher.Reset()
	}
	r.ready, r.fatal, r.shuttingDown, r.shutDown, r.resetting = false, false, false, false, false
	r.maskedVectors, r.pendingVectors = 0, 0
}

// alive reports whether commands can be fetched, executed and completed.
func (c *Controller) alive() bool { return c.registers.ready && !c.registers.fatal }

func pageAt(halves [2]uint32) nvme.IOVA {
	return (nvme.IOVA(halves[1])<<32 | nvme.IOVA(halves[0])).Page()
}

func flag(on bool, bits uint32) uint32 {
	if on {
		return bits
	}
	return 0
}
