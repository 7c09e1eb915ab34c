package media

import (
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// Sighting is a read that showed whether an atomic write reached one of its blocks.
type Sighting struct {
	LBA    trace.LBA
	Read   int
	Landed bool
}

// Misread is a block that read as NVMe does not allow.
type Misread struct {
	LBA  trace.LBA
	Seen Value
	// Allowed is what it could have held, oldest first.
	Allowed []Version
	// AfterCut says that nothing has written the block since a power cut.
	AfterCut bool
	// Tear is set when the value would do alone, but not beside another block's.
	Tear *Tear
}

// Tear is an atomic write that reached one of its blocks and missed another.
type Tear struct {
	Write          Version
	Landed, Missed Sighting
}

// Read records that the read submitted at the given time saw one value all over a
// span, and reports each extent that could not have held it. Right or wrong, the
// blocks are then taken to hold that value, so that one fault is reported once.
func (m *Media) Read(span Span, seen Value, read int, report func(Misread)) {
	for b := range m.extents.within(span) {
		m.catchUp(b)
		if len(b.current) == 1 && b.current[0].Value == seen {
			continue
		}
		winner := Version{Command: read}
		var tear *Tear
		latest, only := b.match(seen)
		if latest >= 0 {
			winner = b.current[latest]
			tear = m.sight(b, latest, only, read)
		}
		if latest < 0 || tear != nil {
			report(Misread{b.first, seen, slices.Clone(b.current), b.cuts > 0 && !b.written, tear})
		}
		winner.Value = seen
		b.narrow(winner, m.cutsAhead > 0)
	}
}

// sight draws what follows for atomic writes when a block holds its version number
// latest: that one landed, and those after it did not. Of earlier ones it says nothing.
func (m *Media) sight(b *block, latest int, only bool, read int) *Tear {
	for i, v := range b.current[latest:] {
		if !v.Atomic || i == 0 && !only {
			continue
		}
		now := Sighting{b.first, read, i == 0}
		before, known := m.fates[v.Command]
		switch {
		case !known:
			if m.fates == nil {
				m.fates = make(map[int]Sighting)
			}
			m.fates[v.Command] = now
		case now.Landed && !before.Landed:
			return &Tear{v, now, before}
		case before.Landed && !now.Landed:
			return &Tear{v, before, now}
		}
	}
	return nil
}
