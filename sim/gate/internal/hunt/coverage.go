package hunt

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/gate/internal/probe"
)

// contexts is how many ways the merged conditions before a site are told apart by. A compiler makes
// one branch of "a == x && b == y", so the second has to be met while the first holds.
const contexts = 32

// maxCount is more than a driver can be brought to count.
const maxCount = 1 << 20

// atBound is a third way for a site that orders its values: they are equal.
const atBound = 1 << 2

// target is a site in one context.
type target struct {
	site *probe.Site
	// number is the site's.
	number int
	// open has a bit for each way that it has never gone.
	open uint64
	// cheapest and closest are the entries to solve it from. nearness ranks the distance in closest.
	cheapest, closest *entry
	nearness          uint64
	// isMagic says that it compares with a large constant of the driver's, as a trigger would.
	// isClimbing says that some count has come closer to its bound than it was at first.
	// isBehindMagic says that it was first reached by solving such a target, or one behind that.
	isMagic, isClimbing, isBehindMagic bool
	// tried counts, for each entry, the methods that the solver has used on it. spent is what that cost, and longRuns how many were long.
	tried           map[*entry]int
	spent, longRuns int
	hasRepeated     bool
	// sighted has, for each item, one more than the index of its sighting in the run under way.
	sighted [maxItems]int32
}

// sighting is the closest that a target's values came, in the events of one item's requests.
type sighting struct {
	target *target
	item   int
	a, b   uint64
}

// gap is a minus b.
func (s sighting) gap() int64 {
	if s.target.site.Narrow {
		return int64(int32(s.a - s.b))
	}
	return int64(s.a - s.b)
}

func (s sighting) distance() uint64 {
	if s.target.site.Relation != probe.Equal && s.target.site.Relation != probe.Less && s.target.site.Relation != probe.Greater {
		return max(s.a, s.b) - min(s.a, s.b)
	}
	return uint64(max(s.gap(), -s.gap()))
}

// nearness tells distances apart exactly if they may be counts, such as of the steps of a sequence. Other values are close only by chance.
func (s sighting) nearness() uint64 {
	if min(s.a, s.b) < maxCount {
		return s.distance()
	}
	return 1<<bits.Len64(s.distance()) - 1
}

// entry is a trial that has been run.
type entry struct {
	*trial
	cost int
	// sightings are of the targets that were open.
	sightings []sighting
	// variants are the solver's runs of it with one knob changed.
	variants map[setting]*entry
}

// closest returns the entry's sighting of a target, in one item or with -1 in any. The entry may be nil.
func (e *entry) closest(t *target, item int) (best sighting, found bool) {
	// Zero is close to many a constant, but is most often a field that the request does not have.
	isBlank := func(s sighting) bool { return t.isMagic && min(s.a, s.b) == 0 }
	for i := 0; e != nil && i < len(e.sightings); i++ {
		s := e.sightings[i]
		if s.target == t && (item < 0 || s.item == item) && (!found || isBlank(best) || !isBlank(s) && s.distance() <= best.distance()) {
			best, found = s, true
		}
	}
	return best, found
}

// coverage is the ways that the driver's comparisons have gone.
type coverage struct {
	sites []probe.Site
	magic map[uint64]bool
	// byContext is made for each site when that is first reached. targets are in the order in which they were.
	byContext []*[contexts]*target
	targets   []*target

	// These are of the run under way.
	sightings []sighting
	isNew     bool
}

func newCoverage(sites []probe.Site, numbers []uint64) coverage {
	c := coverage{sites: sites, magic: map[uint64]bool{}, byContext: make([]*[contexts]*target, len(sites))}
	for _, n := range numbers {
		c.magic[n] = min(n, -n) > 64
	}
	return c
}

func (c *coverage) begin() { c.sightings, c.isNew = c.sightings[:0], false }

func (c *coverage) target(number, context int) *target {
	if c.byContext[number] == nil {
		c.byContext[number] = new([contexts]*target)
	}
	t := &c.byContext[number][context]
	if *t == nil {
		site := &c.sites[number]
		*t = &target{site: site, number: number, open: 1<<site.Ways() - 1, tried: map[*entry]int{}}
		if orders(site) {
			(*t).open |= atBound
		}
		c.targets = append(c.targets, *t)
	}
	return *t
}

func orders(site *probe.Site) bool {
	return site.Relation != probe.Equal && site.Relation != probe.Table
}

// see takes the records of one event.
func (c *coverage) see(item int, records []probe.Record) {
	context := 0
	for _, r := range records {
		site := &c.sites[r.Site]
		if !site.Follows {
			context = 0
		}
		t, way := c.target(r.Site, context), site.Way(r.A, r.B)
		if context = (context<<1 | int(way&1)) % contexts; t.open == 0 {
			continue
		}
		gone := uint64(1) << way
		if orders(site) && r.A == r.B {
			gone |= atBound
		}
		c.isNew, t.open = c.isNew || t.open&gone != 0, t.open&^gone
		s := sighting{t, item, r.A, r.B}
		if site.Relation == probe.Table {
			s.b = t.openCase()
		}
		if i := t.sighted[item] - 1; i < 0 {
			c.sightings = append(c.sightings, s)
			t.sighted[item] = int32(len(c.sightings))
		} else if s.distance() < c.sightings[i].distance() {
			c.sightings[i] = s
		}
	}
}

// openCase returns the first index of a table that leads where the driver has never gone.
func (t *target) openCase() uint64 {
	for i, way := range t.site.Cases {
		if t.open>>way&1 != 0 {
			return uint64(i)
		}
	}
	return 0
}

// end gives the entry its sightings, and reports whether its run has gone some new way.
func (c *coverage) end(e *entry) bool {
	for _, s := range c.sightings {
		t := s.target
		if t.sighted[s.item] = 0; t.open == 0 {
			continue
		}
		e.sightings = append(e.sightings, s)
		if t.cheapest == nil || 2*e.cost < t.cheapest.cost {
			t.cheapest, t.isMagic = e, c.magic[s.a] || c.magic[s.b]
		}
		near := s.nearness()
		// One that is as close takes over if it is much cheaper, or if the last has led nowhere: it may have gone too far.
		if t.closest == nil || near < t.nearness && e.cost <= longCost ||
			near == t.nearness && (2*e.cost < t.closest.cost || t.isClimbing && t.tried[t.closest] > quickMethods && e.cost < 2*t.cheapest.cost) {
			t.isClimbing = t.isClimbing || t.closest != nil && near < t.nearness && max(s.a, s.b) <= 64
			t.closest, t.nearness = e, near
		}
	}
	return c.isNew
}
