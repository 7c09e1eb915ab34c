package model

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// The numbers by which a host brings a controller up and reads its completions are stated here again,
// and not taken from package nvme. One that is wrong there would otherwise be as wrong on both sides, and work.
// Those of I/O commands are not, since the simulator's checks decode such commands for themselves.

const (
	regCAP, regVS, regCC, regCSTS, regAQA, regASQ, regACQ = 0x00, 0x08, 0x14, 0x1c, 0x24, 0x28, 0x30

	ccEnable, ccEntrySizesWanted = 1, 0x46 << 16
	cstsReady, cstsFatal         = 1, 2

	adminDeleteSQ, adminCreateSQ, adminGetLogPage, adminDeleteCQ = 0x00, 0x01, 0x02, 0x04
	adminCreateCQ, adminIdentify                                 = 0x05, 0x06
	adminSetFeatures, adminGetFeatures                           = 0x09, 0x0a

	cnsNamespace, cnsController, cnsActiveNamespaces, cnsLimits = 0x00, 0x01, 0x02, 0x06
	featureWriteCache, featureQueues                            = 0x06, 0x07
	queueContiguous                                             = 1

	// optionalCommands is ONCS: Compare, Write Uncorrectable, Dataset Management, Write Zeroes, Verify and Copy.
	optionalCommands = 0x18f
)

// The doorbells, in the order in which they lie.
const (
	adminTail = iota
	adminHead
	ioTail
	ioHead
)

func (c *Controller) doorbell(which device.Register) device.Register {
	return 0x1000 + which*(4<<c.config.DoorbellStride)
}

var dlfeat = [...]byte{nvme.DeallocatedUnspecified: 0, nvme.DeallocatedZeros: 1, nvme.DeallocatedOnes: 2}

// newCompletion leaves out what is known only when it is written to the queue.
func newCompletion(queue uint16, id nvme.CommandID, status nvme.Status, result uint32) (c nvme.Completion) {
	binary.LittleEndian.PutUint32(c[0:], result)
	binary.LittleEndian.PutUint16(c[10:], queue)
	binary.LittleEndian.PutUint32(c[12:], uint32(id)|uint32(status&0x7ff)<<17)
	return c
}

func stampCompletion(c *nvme.Completion, head int, phase bool) {
	binary.LittleEndian.PutUint16(c[8:], uint16(head))
	c[14] |= byte(flag(phase, 1))
}
