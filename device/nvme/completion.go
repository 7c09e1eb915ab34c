package nvme

import "encoding/binary"

const (
	// CompletionBytes is the size of a completion queue entry.
	CompletionBytes = 16
	// PhaseByte is the offset of the byte whose lowest bit is an entry's phase.
	PhaseByte = 14

	statusMask = 1<<11 - 1
)

// Completion is a completion queue entry.
type Completion [CompletionBytes]byte

// Result returns dword 0, whose meaning depends on the command.
func (c Completion) Result() uint32      { return binary.LittleEndian.Uint32(c[:]) }
func (c *Completion) SetResult(v uint32) { binary.LittleEndian.PutUint32(c[:], v) }

// SQHead returns how far the controller has read the submission queue.
func (c Completion) SQHead() uint16         { return binary.LittleEndian.Uint16(c[8:]) }
func (c *Completion) SetSQHead(head uint16) { binary.LittleEndian.PutUint16(c[8:], head) }

// SQID returns the submission queue that the command came from.
func (c Completion) SQID() uint16       { return binary.LittleEndian.Uint16(c[10:]) }
func (c *Completion) SetSQID(id uint16) { binary.LittleEndian.PutUint16(c[10:], id) }

func (c Completion) ID() CommandID       { return CommandID(binary.LittleEndian.Uint16(c[12:])) }
func (c *Completion) SetID(id CommandID) { binary.LittleEndian.PutUint16(c[12:], uint16(id)) }

// Phase returns the bit that flips on each pass through the queue.
func (c Completion) Phase() bool { return c[PhaseByte]&1 != 0 }

func (c *Completion) SetPhase(on bool) {
	c[PhaseByte] &^= 1
	if on {
		c[PhaseByte] |= 1
	}
}

// Status returns the code and its type, without the retry hints above them.
func (c Completion) Status() Status {
	return Status(binary.LittleEndian.Uint16(c[PhaseByte:])>>1) & statusMask
}

// DoNotRetry returns DNR, which says that the command would fail again.
func (c Completion) DoNotRetry() bool { return c[CompletionBytes-1]>>7 != 0 }

// SetStatus leaves the phase and the retry hints as they are.
func (c *Completion) SetStatus(s Status) {
	rest := binary.LittleEndian.Uint16(c[PhaseByte:]) &^ (statusMask << 1)
	binary.LittleEndian.PutUint16(c[PhaseByte:], rest|uint16(s&statusMask)<<1)
}
