package tap

import (
	"bytes"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/sim/trace"
)

// shadows are copies of the watched memory, as the last commit left it. Keeping
// them up commit by commit spares a copy of everything before each proposal.
type shadows struct {
	// pages has the start of each page. The rest of it is zeros, as most of a list
	// page is: comparing that with one page of zeros halves the memory to be read.
	pages [][]byte
	valid bool
}

var zeroPage [device.PageBytes]byte

// Watch is called before a driver's message goes to the mediator.
func (t *Tap) Watch() {
	if !t.shadows.valid {
		t.copyWatched()
	}
}

func (t *Tap) copyWatched() {
	pages := t.shadows.pages[:0]
	for i := range t.mappings {
		m := &t.mappings[i]
		m.shadowStart = len(pages)
		for start := 0; m.watched && start < len(m.memory); start += device.PageBytes {
			pages = slices.Grow(pages, 1)[:len(pages)+1]
			shadow := &pages[len(pages)-1]
			*shadow = (*shadow)[:0]
			if page := m.memory[start:][:device.PageBytes]; !isShadowed(page, nil) {
				*shadow = append(*shadow, page...)
			}
		}
	}
	t.shadows = shadows{pages: pages, valid: true}
}

// Expect accepts a change to these bytes as the work of a commit.
func (t *Tap) Expect(address device.IOVA, lengthBytes int) {
	for i := range t.mappings {
		if m := &t.mappings[i]; m.watched && m.holds(address) && t.shadows.valid {
			offset := int(address - m.address)
			t.shadows.update(m, offset, min(offset+lengthBytes, len(m.memory)))
			return
		}
	}
}

func (s *shadows) update(m *mapping, from, to int) {
	for from < to {
		shadow, start := &s.pages[m.shadowStart+from/device.PageBytes], from%device.PageBytes
		end := min(start+to-from, device.PageBytes)
		if missing := end - len(*shadow); missing > 0 {
			*shadow = append(*shadow, zeroPage[:missing]...)
		}
		from += copy((*shadow)[start:end], m.memory[from:])
	}
}

// Compare is called after a message was refused. It records any other change.
func (t *Tap) Compare() {
	for i := 0; i < len(t.mappings) && t.shadows.valid; i++ {
		m := &t.mappings[i]
		for start := 0; m.watched && start < len(m.memory); start += device.PageBytes {
			page, shadow := m.memory[start:][:device.PageBytes], t.shadows.pages[m.shadowStart+start/device.PageBytes]
			if !isShadowed(page, shadow) {
				t.recorder.Add(&trace.MemoryChanged{Address: trace.IOVA(m.address) + trace.IOVA(start+firstChange(page, shadow))})
				t.shadows.valid = false
				return
			}
		}
	}
}

func isShadowed(page, shadow []byte) bool {
	return bytes.HasPrefix(page, shadow) && bytes.Equal(page[len(shadow):], zeroPage[len(shadow):])
}

func firstChange(page, shadow []byte) (offset int) {
	for offset < len(shadow) && page[offset] == shadow[offset] || offset >= len(shadow) && page[offset] == 0 {
		offset++
	}
	return offset
}
