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
	if s.isDone() || !limits[k.field].has(value) || value == s.from.get(k) {
		return nil
	}
	t := s.from.with(k, value)
	e := s.runWithin(t, most)
	if e == nil || s.seen.target.open == s.open {
		return e
	}
	s.solved = append(s.solved, solution{s.seen.target.number, k.field, value, t.items[min(s.seen.item, len(t.items)-1)][verb]})
	for _, seen := range e.sightings {
		if solved := s.seen.target; seen.target.base == e && len(seen.target.tried) == 0 && (solved.isMagic || solved.isBehindMagic) {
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

func (s *solver) origin(k knob) point { return point{s.from.get(k), s.seen} }

// tryAround also tries the neighbours, one of which is past the bound if the value is on it.
func (s *solver) tryAround(k knob, value, step uint64) {
	if s.try(k, value); orders(s.seen.target.site) {
		s.try(k, value+step)
		s.try(k, value-step)
	}
}

// substitute is for a knob that is itself one of the values.
func (s *solver) substitute(k knob) {
	x, a, b := s.from.get(k), s.seen.a, s.seen.b
	for _, pair := range [...][2]uint64{{a, b}, {b, a}} {
		if have, want := pair[0], pair[1]; have == x && (x > 1 || k.field == verb || k.field == blocks && s.seen.target.isBehindMagic) {
			s.tryAround(k, want, 1<<limits[k.field].shift)
			if k.field == blocks && !s.isDone() && limits[blocks].has(want+1) { // a limit of the device may have cut it
				s.run(s.from.with(k, want).unlimited())
				s.run(s.from.with(k, want+1).unlimited())
			}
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

// simplify solves nothing. It takes out of an entry whatever the target is reached without, since that costs time and may be in the way.
func (s *solver) simplify(k knob) {
	t, best := s.seen.target, s.from
	isBase := best == t.base
	if k.field != rounds {
		return
	}
	keep := func(simpler *trial) {
		e := s.runWithin(simpler, 2*max(best.cost, longCost))
		if seen, found := e.closest(t, -1); found && (isBase || seen.nearness() <= s.seen.nearness()) {
			best = e
		}
	}
	for i := len(best.items) - 1; i >= 0 && len(best.items) > 1; i-- {
		keep(&trial{best.setting, slices.Delete(slices.Clone(best.items), i, i+1)})
	}
	plain := plainTrial(plainItem(0))
	for i := range best.items {
		for f := range fields {
			k := knob{f, i}
			if value := plain.get(knob{field: f}); f != verb && f != start && f != id && best.get(k) != value && (i == 0 || f < requestFields) {
				keep(best.with(k, value))
			}
		}
	}
	if best.isSimple = true; isBase {
		t.base = best
	}
}

// lengthen is for a count of the steps of a sequence. After the item that came closest, and after one turn less
// of it, it puts each kind of request, on the same blocks or the next.
func (s *solver) lengthen(k knob) {
	if k.field != rounds {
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
	x, l := s.from.get(k), limits[k.field]
	if step := uint64(1) << l.shift; l.has(x + step) {
		return s.look(k, x+step)
	}
	return s.look(k, x-1<<l.shift)
}

// followSlope is for a knob that is added to, multiplied or counted.
func (s *solver) followSlope(k knob) {
	if near, found := s.nudged(k); found && near.gap() != s.seen.gap() {
		s.extend(k, s.origin(k), near)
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
	t, solved := e.clone(), s.seen.target
	if k.field == times || k.field == rounds {
		t.set(k, t.get(k)+1)
	}
	focus, next := min(s.seen.item, len(t.items)-1), variety(plainItem(0))
	if e.cost > longCost {
		if t.setting[rounds] == 1 && len(t.items)+len(next) <= maxItems {
			t.items = append(t.items, next...)
		}
		s.runWithin(t, max(longCost, min(2*e.cost, s.longLeft)))
		return
	}
	others := variety(t.items[focus])
	if it := t.items[focus]; solved.isMagic || solved.isBehindMagic {
		others = append(others, it.and(blocks, 1), it.and(blocks, 600).and(offset, 0x1a4).and(scatter, 1), it.and(times, 3), it.and(times, 3).and(open, 1), it.and(races, 1))
		s.run(t.with(knob{blocks, focus}, 2100).unlimited())
	}
	for _, other := range others {
		changed := t.clone()
		changed.items[focus] = other
		s.run(changed)
	}
	for _, it := range next {
		if focus+1 < maxItems {
			s.run(&trial{t.setting, append(slices.Clone(t.items[:focus+1]), it)})
		}
	}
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
