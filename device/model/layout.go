package model

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/device/nvme"
)

// The numbers by which a host brings a controller up and reads its completions are stated here again,
// and not taken from package nvme. One that is wrong there would otherwise be as wrong on both sides, and work.
// Those of I/O commands are not, since the simulator's checks decode such commands for themselves.

const (
	regCAP, regVS, regINTMS, regINTMC, regCC, regCSTS = 0x00, 0x08, 0x0c, 0x10, 0x14, 0x1c
	regAQA, regASQ, regACQ, regDoorbells              = 0x24, 0x28, 0x30, 0x1000

	ccEnable, ccEntrySizesWanted = 1, 0x46 << 16
	cstsReady, cstsFatal         = 1, 2

	adminDeleteSQ, adminCreateSQ, adminGetLogPage, adminDeleteCQ = 0x00, 0x01, 0x02, 0x04
	adminCreateCQ, adminIdentify, adminAbort                     = 0x05, 0x06, 0x08
	adminSetFeatures, adminGetFeatures, adminEventRequest        = 0x09, 0x0a, 0x0c

	cnsNamespace, cnsController, cnsActiveNamespaces, cnsDescriptors    = 0x00, 0x01, 0x02, 0x03
	cnsNVMNamespace, cnsLimits, cnsNVMActiveNamespaces, cnsAnyNamespace = 0x05, 0x06, 0x07, 0x08

	queueContiguous, queueInterrupts = 1, 2

	statusTooManyEventRequests, statusInvalidVector, statusNotSaveable nvme.Status = 0x105, 0x108, 0x10d
	// statusOfBadDoorbell goes into the error log, where NVMe names none.
	statusOfBadDoorbell = nvme.StatusInvalidField

	// optionalCommands is ONCS: Compare, Write Uncorrectable, Dataset Management, Write Zeroes,
	// the Save and Select fields of features, Verify and Copy.
	optionalCommands = 0x19f
)

var adminOpcodes = [...]int{
	adminDeleteSQ, adminCreateSQ, adminGetLogPage, adminDeleteCQ, adminCreateCQ, adminIdentify, adminAbort, adminSetFeatures, adminGetFeatures, adminEventRequest,
}

var dlfeat = [...]byte{nvme.DeallocatedUnspecified: 0, nvme.DeallocatedZeros: 1, nvme.DeallocatedOnes: 2}

// statusField is the last two bytes of a completion, without the phase.
func statusField(o outcome) uint16 {
	return uint16(o.status&0x7ff)<<1 | uint16(flag(o.doNotRetry, 1<<15))
}

// newCompletion leaves out what is known only when it is written to the queue.
func newCompletion(queue uint16, id nvme.CommandID, o outcome) (c nvme.Completion) {
	binary.LittleEndian.PutUint32(c[0:], o.result)
	binary.LittleEndian.PutUint16(c[10:], queue)
	binary.LittleEndian.PutUint32(c[12:], uint32(id)|uint32(statusField(o))<<16)
	return c
}

// sourceOf returns the submission queue that a completion is for.
func sourceOf(c *nvme.Completion) uint16 { return binary.LittleEndian.Uint16(c[10:]) }

// writeCompletion stores the dword with the phase last, since a host on another processor may be polling it.
func writeCompletion(entry []byte, c *nvme.Completion, head int, phase bool) {
	le := binary.LittleEndian
	copy(entry, c[:12])
	le.PutUint16(entry[8:], uint16(head))
	var last [4]byte
	le.PutUint32(last[:], le.Uint32(c[12:])|flag(phase, 1<<16))
	atomic.StoreUint32((*uint32)(unsafe.Pointer(&entry[12])), binary.NativeEndian.Uint32(last[:]))
}
