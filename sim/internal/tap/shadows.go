package tap

import (
	"bytes"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/sim/trace"
)

// shadows are copies of the watched memory, as the last commit left it. Keeping
// them up commit by commit spares a copy of everything before each proposal.
type shadows struct {
	copies []byte
	valid  bool
}

// Watch is called before a driver's message goes to the mediator.
func (t *Tap) Watch() {
	if t.shadows.valid {
		return
	}
	t.shadows = shadows{copies: t.shadows.copies[:0], valid: true}
	for i := range t.mappings {
		if m := &t.mappings[i]; m.watched {
			m.shadowStart = len(t.shadows.copies)
			t.shadows.copies = append(t.shadows.copies, m.memory...)
		}
	}
}

// Expect accepts a change to these bytes as the work of a commit.
func (t *Tap) Expect(address device.IOVA, lengthBytes int) {
	for i := range t.mappings {
		if m := &t.mappings[i]; m.watched && m.holds(address) && t.shadows.valid {
			offset := int(address - m.address)
			copy(t.shadows.copies[m.shadowStart+offset:], m.memory[offset:min(offset+lengthBytes, len(m.memory))])
			return
		}
	}
}

// Compare is called after a message was refused. It records any other change.
func (t *Tap) Compare() {
	for i := 0; i < len(t.mappings) && t.shadows.valid; i++ {
		m := &t.mappings[i]
		if !m.watched || bytes.HasPrefix(t.shadows.copies[m.shadowStart:], m.memory) {
			continue
		}
		offset := 0
		for m.memory[offset] == t.shadows.copies[m.shadowStart+offset] {
			offset++
		}
		t.recorder.Add(&trace.MemoryChanged{Address: trace.IOVA(m.address) + trace.IOVA(offset)})
		t.shadows.valid = false
	}
}
