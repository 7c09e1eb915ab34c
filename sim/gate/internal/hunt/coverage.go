package hunt

import (
	"math"
	"math/bits"

	"github.com/doorbell/doorbell/sim/gate/internal/probe"
)

// contexts is how many ways the merged conditions before a site are told apart by. A compiler makes
// one branch of "a == x && b == y", so the second has to be met while the first holds.
const contexts = 32

// maxCount is more than a driver can be brought to count.
const maxCount = 1 << 20

// A site that orders its values has three ways here, since both the bound and what lies past it may matter.
const holds, fails, atBound = 1, 2, 4

// maxCases is how many values one site is told apart by.
const maxCases = 16

// target is a site in one context.
type target struct {
	site *probe.Site
	// number is the site's.
	number int
	// open has a bit for each way that it has never gone.
	open uint64
	// base and closest are the entries to solve it from. The base is at first the cheapest. When that has
	// led nowhere, the closest takes its place, which rebased counts. nearness ranks the distance in closest.
	base, closest *entry
	rebased       int
	nearness      uint64
	// isMagic says that it compares with a large constant of the driver's that is no power of two, as a trigger would.
	// isClimbing says that some count has come closer to its bound than it was at first.
	// isBehindMagic says that it was first reached by solving such a target, or one behind that.
	isMagic, isClimbing, isBehindMagic bool
	// tried counts, for each entry, the methods that the solver has used on it. spent is what that cost, and longRuns how many were long.
	tried           map[*entry]int
	spent, longRuns int
	hasRepeated     bool
	// cases are the same site, by the value that it compares a field of a request with. It may take those from a table, one after another.
	cases  map[uint64]*target
	isCase bool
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

// realGap is the gap as a real number.
func (s sighting) realGap() float64 {
	if s.target.site.Float {
		return math.Float64frombits(s.a) - math.Float64frombits(s.b)
	}
	return float64(s.gap())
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

// isFewSteps reports whether the values could be the state of a short sequence, and its end.
func (s sighting) isFewSteps() bool { return max(s.a, s.b) <= 16 }

// entry is a trial that has been run.
type entry struct {
	*trial
	cost     int
	isSimple bool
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
		c.magic[n] = min(n, -n) > 16 && n&(n-1) != 0 && n&(n+1) != 0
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

// see takes the records of one event, which is about a request of the item at an index.
func (c *coverage) see(index int, it *item, records []probe.Record) {
	context := 0
	for _, r := range records {
		site := &c.sites[r.Site]
		if !site.Follows {
			context = 0
		}
		t, way := c.target(r.Site, context), site.Way(r.A, r.B)
		if context = (context<<1 | int(way&1)) % contexts; t.open != 0 {
			c.sight(sighting{t, index, r.A, r.B}, way)
		}
		if site.Relation != probe.Equal {
			continue
		}
		if other, found := it.otherThanField(r.A, r.B); found {
			if one := c.caseOf(t, other); one != nil && one.open != 0 {
				c.sight(sighting{one, index, r.A, r.B}, way)
			}
		}
	}
}

// otherThanField returns one of two values, if the other is the item's LBA or length. A small one may as well be its verb.
func (it *item) otherThanField(a, b uint64) (other uint64, found bool) {
	isField := func(value uint64) bool {
		return (value == it[lba] || value == it[blocks]) && (value > limits[verb].most || a == b)
	}
	switch {
	case min(a, b) < 2:
	case isField(a):
		return b, true
	case isField(b):
		return a, true
	}
	return 0, false
}

// caseOf returns nil if the target has too many.
func (c *coverage) caseOf(t *target, value uint64) *target {
	if t.cases[value] == nil && len(t.cases) < maxCases {
		if t.cases == nil {
			t.cases = map[uint64]*target{}
		}
		t.cases[value] = &target{site: t.site, number: t.number, open: 1 << 1, isCase: true, tried: map[*entry]int{}}
		c.targets = append(c.targets, t.cases[value])
	}
	return t.cases[value]
}

func (c *coverage) sight(s sighting, way uint8) {
	t, gone := s.target, uint64(1)<<way
	switch {
	case t.site.Relation == probe.Table:
		s.b = t.openCase()
	case !orders(t.site):
	case s.a == s.b:
		gone = atBound
	case way == 1:
		gone = holds
	default:
		gone = fails
	}
	c.isNew, t.open = c.isNew || t.open&gone != 0, t.open&^gone
	if i := t.sighted[s.item] - 1; i < 0 {
		c.sightings = append(c.sightings, s)
		t.sighted[s.item] = int32(len(c.sightings))
	} else if s.distance() < c.sightings[i].distance() {
		c.sightings[i] = s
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
		if t.base == nil || 2*e.cost < t.base.cost && t.rebased == 0 {
			t.base, t.isMagic = e, c.magic[s.a] || c.magic[s.b]
		}
		near := s.nearness()
		// One that is as close takes over if it is much cheaper, or if the last has led nowhere: it may have gone too far.
		isStuck := e.cost < 2*t.base.cost && (t.isCase && t.tried[t.closest] > 0 && len(t.tried) < maxCases/2 || t.isClimbing && near == t.nearness && t.tried[t.closest] > quickMethods)
		if t.closest == nil || near < t.nearness && e.cost <= longCost || near == t.nearness && 2*e.cost < t.closest.cost || isStuck {
			t.isClimbing = t.isClimbing || t.closest != nil && near < t.nearness && s.isFewSteps()
			t.closest, t.nearness = e, near
		}
	}
	return c.isNew
}
