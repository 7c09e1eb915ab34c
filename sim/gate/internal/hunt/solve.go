package hunt

import (
	"math/bits"
	"slices"
)

// setting is a value for a knob.
type setting struct {
	knob  knob
	value uint64
}

// solution is a value that took a site a new way.
type solution struct {
	site  int
	field field
	value uint64
	// verb is that of the request that it was found in.
	verb uint64
}

// maxLongRuns is how many long runs one target gets.
const maxLongRuns = 4

// method is one way to solve for a knob, and about how many runs it takes for all the knobs of an entry.
type method struct {
	runs  int
	apply func(*solver, knob)
}

var methods = [...]method{{2, (*solver).substitute}, {2, (*solver).recall}, {4, (*solver).simplify}, {10, (*solver).repeatHabit}, {20, (*solver).lengthen}, {40, (*solver).followSlope}, {60, (*solver).tryEveryValue}, {300, (*solver).readBits}}

// quickMethods is how many of them take only a few runs.
const quickMethods = 4

// solveNext does the cheapest piece of work that is left, and reports whether there was any. What a target has had counts
// against it. Of equals it takes the latest to be reached, so that it follows a chain of conditions to its end.
func (h *hunter) solveNext() bool {
	var best *target
	var from *entry
	least := h.left
	for _, t := range h.targets {
		for _, e := range [...]*entry{t.closest, t.cheapest} {
			if t.open == 0 || t.tried[e] == len(methods) {
				continue
			}
			price := e.cost*methods[t.tried[e]].runs + 4*t.spent
			switch {
			case t.open == atBound || !t.site.IsOwn:
				price *= 4
			case t.isBehindMagic:
				price /= 64
			case t.isMagic || t.isClimbing:
				price /= 16
			}
			if price <= least {
				best, from, least = t, e, price
			}
		}
	}
	if best == nil {
		return false
	}
	seen, _ := from.closest(best, -1)
	s, before := &solver{hunter: h, from: from, seen: seen, open: best.open}, h.left
	for _, k := range from.knobs(seen.item) {
		if !s.isDone() {
			methods[best.tried[from]].apply(s, k)
		}
	}
	best.tried[from]++
	best.spent += before - h.left
	return true
}

// solver tries to take one target a new way, by changing one knob of an entry.
type solver struct {
	*hunter
	from *entry
	seen sighting
	// open is the target's at the start.
	open uint64
}

// point is what the target's values were at one value of a knob.
type point struct {
	value uint64
	sighting
}

func (s *solver) isDone() bool {
	t := s.seen.target
	return !s.goesOn() || t.open != s.open && (t.open&^atBound != s.open&^atBound || s.open == atBound)
}

// look runs the entry with a knob changed. Other targets will want the same run, so it is kept.
func (s *solver) look(k knob, value uint64) (point, bool) {
	return s.lookWithin(k, value, min(2*s.from.cost+200, max(s.longLeft/8, longCost)))
}

func (s *solver) lookWithin(k knob, value uint64, most int) (point, bool) {
	e, known := s.from.variants[setting{k, value}]
	if !known {
		if s.from.variants == nil {
			s.from.variants = map[setting]*entry{}
		}
		e = s.runVariant(k, value, most)
		s.from.variants[setting{k, value}] = e
	}
	return s.pointIn(e, value)
}

// try runs a value that may be the answer, even if that takes long.
func (s *solver) try(k knob, value uint64) (point, bool) {
	if e := s.from.variants[setting{k, value}]; e != nil {
		return s.pointIn(e, value)
	}
	t, most, before := s.seen.target, longCost, s.longLeft
	switch isCount := k.field == times || k.field == rounds || k.field == races; {
	case t.longRuns >= maxLongRuns || s.open == atBound || s.isDone() || !limits[k.field].has(value):
	case isCount && s.keepsCounting(k, value):
		most = max(s.longLeft, longCost)
	case !isCount && t.site.IsOwn:
		most = max(s.longLeft-s.keptForCounts, longCost)
	}
	e := s.runVariant(k, value, most)
	if s.longLeft < before {
		t.longRuns++
	}
	return s.pointIn(e, value)
}

func (s *solver) runVariant(k knob, value uint64, most int) *entry {
	if s.isDone() || !limits[k.field].has(value) || value == *s.from.at(k) {
		return nil
	}
	t := s.from.with(k, value)
	e := s.runWithin(t, most)
	if e == nil || s.seen.target.open == s.open {
		return e
	}
	s.solved = append(s.solved, solution{s.seen.target.number, k.field, value, t.items[min(s.seen.item, len(t.items)-1)][verb]})
	for _, seen := range e.sightings {
		if solved := s.seen.target; seen.target.cheapest == e && len(seen.target.tried) == 0 && (solved.isMagic || solved.isBehindMagic) {
			seen.target.isBehindMagic = true
		}
	}
	s.followUp(e, k)
	return e
}

func (s *solver) pointIn(e *entry, value uint64) (point, bool) {
	seen, found := e.closest(s.seen.target, s.seen.item)
	return point{value, seen}, found
}

func (s *solver) start(k knob) point { return point{*s.from.at(k), s.seen} }

// tryAround also tries the neighbours, one of which is past the bound if the value is on it.
func (s *solver) tryAround(k knob, value, step uint64) {
	if s.try(k, value); orders(s.seen.target.site) {
		s.try(k, value+step)
		s.try(k, value-step)
	}
}

// substitute is for a knob that is itself one of the values.
func (s *solver) substitute(k knob) {
	x, a, b := *s.from.at(k), s.seen.a, s.seen.b
	for _, pair := range [...][2]uint64{{a, b}, {b, a}} {
		if have, want := pair[0], pair[1]; have == x && (x > 1 || k.field == verb) {
			s.tryAround(k, want, 1<<limits[k.field].shift)
		}
	}
}

// recall is for a site that was solved in another context.
func (s *solver) recall(k knob) {
	for _, known := range s.solved {
		if known.site == s.seen.target.number && known.field == k.field && (k.item == s.seen.item || k.field >= requestFields) {
			s.try(k, known.value)
		}
	}
}

// simplify solves nothing, but looks for a cheaper entry that reaches the target, with fewer items or plainer ones.
func (s *solver) simplify(k knob) {
	const dear = 400
	best := s.from
	if k.field != rounds || best.cost < dear || best.cost > 8*longCost || !s.seen.target.site.IsOwn {
		return
	}
	keep := func(t *trial) {
		if e := s.runWithin(t, best.cost); e != nil && e.cost < best.cost {
			if seen, found := e.closest(s.seen.target, -1); found && seen.nearness() <= max(s.seen.nearness(), s.seen.a) {
				best = e
			}
		}
	}
	for i := len(best.items) - 1; i >= 0; i-- {
		for _, f := range [...]field{blocks, races, expiries, delay} {
			if plain := plainItem(0)[f]; best.items[i][f] > plain {
				keep(best.with(knob{f, i}, plain))
			}
		}
		if len(best.items) > 1 {
			keep(&trial{best.setting, slices.Delete(slices.Clone(best.items), i, i+1)})
		}
	}
}

// lengthen is for a count of the steps of a sequence. After the item that came closest, and after one turn less
// of it, it puts each kind of request, on the same blocks or the next.
func (s *solver) lengthen(k knob) {
	if k.field != rounds || min(s.seen.a, s.seen.b) >= maxCount && s.seen.distance() >= maxCount {
		return
	}
	at := min(s.seen.item, len(s.from.items)-1)
	last, earlier := s.from.items[at], s.from.items[:at]
	setting := s.from.setting
	if setting[rounds] > 1 && len(s.from.items)+at+1 < maxItems {
		setting[rounds], earlier = 1, slices.Concat(s.from.items, earlier)
	}
	for turns := last[times]; turns > 0 && turns+1 >= last[times] && at+1 < maxItems; turns-- {
		for _, next := range variety(plainItem(0).and(lba, last[lba]).and(blocks, last[blocks])) {
			for _, next[adjacent] = range [...]uint64{0, 1} {
				if !s.isDone() {
					s.run(&trial{setting, append(slices.Clone(earlier), last.and(times, turns), next)})
				}
			}
		}
	}
}

// nudged returns the point at the knob's next value, or at the one before.
func (s *solver) nudged(k knob) (point, bool) {
	x, l := *s.from.at(k), limits[k.field]
	if step := uint64(1) << l.shift; l.has(x + step) {
		return s.look(k, x+step)
	}
	return s.look(k, x-1<<l.shift)
}

// followSlope is for a knob that is added to, multiplied or counted.
func (s *solver) followSlope(k knob) {
	if near, found := s.nudged(k); found && near.gap() != s.seen.gap() {
		s.extend(k, s.start(k), near)
	}
}

// extend tries where the line through two points closes the gap, in whole numbers and modulo the values' width.
func (s *solver) extend(k knob, p, q point) {
	step, slope, gap := q.value-p.value, q.gap()-p.gap(), p.gap()
	if slope == 0 {
		return
	}
	steps := -gap / slope
	s.tryAround(k, p.value+uint64(steps)*step, step)
	if steps*slope != -gap {
		s.try(k, p.value+uint64(steps+1)*step)
	}
	if zeros := bits.TrailingZeros64(uint64(slope)); zeros <= bits.TrailingZeros64(uint64(gap)) && slope != 1 && slope != -1 && k.field.isName() {
		turns := uint64(-gap>>zeros) * inverse(uint64(slope>>zeros))
		if s.seen.target.site.Narrow {
			zeros += 32
		}
		value := p.value + turns*step
		s.try(k, value)
		s.try(k, value<<zeros>>zeros)
	}
}

// tryEveryValue is for a knob with few values, which may decide anything, such as whether a counter counts.
func (s *solver) tryEveryValue(k knob) {
	l := limits[k.field]
	if near, found := s.nudged(k); l.isFew() && (k.field == verb || !found || near.gap() != s.seen.gap()) {
		for value := l.least; value <= l.most; value++ {
			s.look(k, value)
		}
	}
}

// followUp takes an entry that has just gone a new way. What lies that way may harm only some requests, or later ones.
func (s *solver) followUp(e *entry, k knob) {
	t := e.clone()
	if k.field == times || k.field == rounds {
		t.set(k, *t.at(k)+1)
	}
	focus := min(s.seen.item, len(t.items)-1)
	if e.cost <= longCost {
		for _, variant := range variety(t.items[focus]) {
			other := t.clone()
			other.items[focus] = variant
			s.run(other)
		}
	}
	if t.setting[rounds] == 1 && len(t.items) < maxItems/2 {
		t.items = append(t.items, variety(plainItem(0))...)
	}
	s.runWithin(t, max(longCost, min(2*e.cost, s.longLeft)))
}

// variety returns an item as each kind of request.
func variety(it item) (items []item) {
	for v := limits[verb].least; v <= limits[verb].most; v++ {
		items = append(items, it.and(verb, v))
		if last := items[len(items)-1]; last.uses(durable) {
			items = append(items, last.and(durable, 1-last[durable]))
		}
	}
	return items
}
