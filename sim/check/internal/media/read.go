package media

import (
	"slices"

	"github.com/doorbell/doorbell/sim/check/internal/extents"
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
	// AfterCut says that nothing has written the block since the power cut at time Cut.
	AfterCut bool
	Cut      int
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
func (m *Media) Read(span extents.Span, seen Value, read int, report func(Misread)) {
	m.visit(span, func(first trace.LBA, b *block) {
		if len(b.current) == 1 && b.current[0].Value == seen {
			return
		}
		winner := Version{Command: read}
		var tear *Tear
		latest, only := b.match(seen)
		if latest >= 0 {
			winner = b.current[latest]
			tear = m.findTear(b.current[latest:], only, first, read)
		}
		if latest < 0 || tear != nil {
			report(Misread{first, seen, slices.Clone(b.current), b.cuts > 0 && !b.written, m.lastCut, tear})
		}
		winner.Value = seen
		b.narrow(winner)
	})
}

// findTear records what a read shows of atomic writes when a block holds the first of these
// versions: that write landed, if no other version fits, and the later ones did not.
// It returns a write that an earlier read showed otherwise.
func (m *Media) findTear(versions []Version, only bool, lba trace.LBA, read int) *Tear {
	for i, v := range versions {
		if !v.Atomic || i == 0 && !only {
			continue
		}
		now := Sighting{lba, read, i == 0}
		before, known := m.sightings[v.Command]
		switch {
		case !known:
			if m.sightings == nil {
				m.sightings = make(map[int]Sighting)
			}
			m.sightings[v.Command] = now
		case now.Landed && !before.Landed:
			return &Tear{v, now, before}
		case before.Landed && !now.Landed:
			return &Tear{v, before, now}
		}
	}
	return nil
}
