package tap

import (
	"bytes"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/sim/trace"
)

// shadows are copies of the memory that only the mediator may change (submission
// queues and lists), as the last commit left it. Updating them at each commit
// is much cheaper than copying everything before each proposal.
type shadows struct {
	watched []watchedMapping
	// pages holds only the start of each page. The rest is zeros, as most of a list
	// page is, and comparing that with one page of zeros halves the memory to be read.
	pages [][]byte
	// valid is false when the copies must be made again.
	valid bool
}

type watchedMapping struct {
	buswatch.Mapping
	// shadowStart is the index in shadows.pages of its first page.
	shadowStart int
}

// Watch is called before a driver's message goes to the mediator.
func (t *Tap) Watch() {
	if !t.shadows.valid {
		t.copyWatched()
	}
}

func (t *Tap) copyWatched() {
	pages := t.shadows.pages[:0]
	for i := range t.shadows.watched {
		m := &t.shadows.watched[i]
		m.shadowStart = len(pages)
		for start := 0; start < len(m.Memory); start += device.PageBytes {
			pages = slices.Grow(pages, 1)[:len(pages)+1]
			shadow := &pages[len(pages)-1]
			*shadow = (*shadow)[:0]
			if page := m.Memory[start:][:device.PageBytes]; !matchesShadow(page, nil) {
				*shadow = append(*shadow, page...)
			}
		}
	}
	t.shadows.pages, t.shadows.valid = pages, true
}

// Expect accepts a change to these bytes as the work of a commit.
func (t *Tap) Expect(address device.IOVA, lengthBytes int) {
	for i := range t.shadows.watched {
		if m := &t.shadows.watched[i]; m.Holds(address) && t.shadows.valid {
			offset := int(address - m.Address)
			t.shadows.update(m, offset, min(offset+lengthBytes, len(m.Memory)))
			return
		}
	}
}

func (s *shadows) update(m *watchedMapping, from, to int) {
	for from < to {
		shadow, start := &s.pages[m.shadowStart+from/device.PageBytes], from%device.PageBytes
		end := min(start+to-from, device.PageBytes)
		if missing := end - len(*shadow); missing > 0 {
			*shadow = append(*shadow, make([]byte, missing)...)
		}
		from += copy((*shadow)[start:end], m.Memory[from:])
	}
}

// Compare is called after a message was refused. It records a change that [Tap.Expect] was not told of.
func (t *Tap) Compare() {
	for i := 0; i < len(t.shadows.watched) && t.shadows.valid; i++ {
		m := &t.shadows.watched[i]
		for start := 0; start < len(m.Memory); start += device.PageBytes {
			page, shadow := m.Memory[start:][:device.PageBytes], t.shadows.pages[m.shadowStart+start/device.PageBytes]
			if !matchesShadow(page, shadow) {
				t.recorder.Add(&trace.MemoryChanged{Address: trace.IOVA(m.Address) + trace.IOVA(start+firstChange(page, shadow))})
				t.shadows.valid = false
				return
			}
		}
	}
}

// matchesShadow counts the zeros after the shadow, which reads half as much as comparing them with a page of zeros.
func matchesShadow(page, shadow []byte) bool {
	return bytes.HasPrefix(page, shadow) && bytes.Count(page[len(shadow):], []byte{0}) == len(page)-len(shadow)
}

func firstChange(page, shadow []byte) (offset int) {
	for offset < len(shadow) && page[offset] == shadow[offset] || offset >= len(shadow) && page[offset] == 0 {
		offset++
	}
	return offset
}
