package nvme

import "time"

// Byte offsets of the controller's registers. CAP, ASQ and ACQ are 64 bits
// wide, low half first.
const (
	RegCAP       = 0x00
	RegVS        = 0x08
	RegINTMS     = 0x0c
	RegCC        = 0x14
	RegCSTS      = 0x1c
	RegAQA       = 0x24
	RegASQ       = 0x28
	RegACQ       = 0x30
	RegCRTO      = 0x68
	RegDoorbells = 0x1000
)

// Bits of the configuration (CC) and status (CSTS) registers.
const (
	CCEnable = 1 << 0
	// CCEntrySizes selects 64-byte commands and 16-byte completions.
	CCEntrySizes = 6<<16 | 4<<20
	CSTSReady    = 1 << 0
	CSTSFatal    = 1 << 1
)

const readyTimeoutUnit = 500 * time.Millisecond

// Capabilities is the CAP register.
type Capabilities uint64

// QueueEntries returns the size of the largest I/O queue (MQES+1).
func (c Capabilities) QueueEntries() int { return int(c&0xffff) + 1 }

// ReadyTimeout returns how long CSTS.RDY may take to follow CC.EN (TO).
func (c Capabilities) ReadyTimeout() time.Duration {
	return time.Duration(c>>24&0xff) * readyTimeoutUnit
}

// LongestReadyTimeout is the same, but goes by CRTO.CRWMT where that is longer:
// TO cannot state more than 127.5 s. It calls readCRTO only if the controller
// has that register (CRMS.CRWMS).
func (c Capabilities) LongestReadyTimeout(readCRTO func() uint32) time.Duration {
	if isGone := c>>32 == 0xffffffff; isGone || c>>59&1 == 0 {
		return c.ReadyTimeout()
	}
	return max(c.ReadyTimeout(), time.Duration(readCRTO()&0xffff)*readyTimeoutUnit)
}

// DoorbellStride returns DSTRD: doorbells lie 4<<DSTRD bytes apart.
func (c Capabilities) DoorbellStride() int { return int(c >> 32 & 0xf) }

// NVMCommandSet reports whether the controller offers block commands (CSS bit 0).
func (c Capabilities) NVMCommandSet() bool { return c>>37&1 != 0 }

// MinPageBytes returns the smallest memory page that it can use (MPSMIN).
func (c Capabilities) MinPageBytes() int { return PageBytes << (c >> 48 & 0xf) }

// SubmissionDoorbell returns the offset of a submission queue's tail doorbell.
func (c Capabilities) SubmissionDoorbell(queue uint16) uint32 {
	return RegDoorbells + 2*uint32(queue)*4<<c.DoorbellStride()
}

// CompletionDoorbell returns the offset of a completion queue's head doorbell.
func (c Capabilities) CompletionDoorbell(queue uint16) uint32 {
	return c.SubmissionDoorbell(queue) + 4<<c.DoorbellStride()
}
