package hunt

// method is one way to solve for a knob.
type method struct {
	// runs is about how many it takes for all the knobs of an entry.
	runs  int
	apply func(*solver, knob)
	// suits is nil for a method that suits any target.
	suits func(*entry, sighting) bool
}

// methods are used on an entry in this order.
var methods = [...]method{
	{2, (*solver).substitute, nil},
	{2, (*solver).recall, nil},
	{10, (*solver).simplify, func(e *entry, s sighting) bool {
		t := s.target
		return !e.isSimple && t.site.IsOwn && e.cost < 2*longCost && (e == t.base && (t.isMagic || t.isBehindMagic) || e.cost > 400)
	}},
	{10, (*solver).repeatHabit, func(_ *entry, s sighting) bool { return !s.target.hasRepeated }},
	{20, (*solver).lengthen, func(_ *entry, s sighting) bool {
		return s.isFewSteps() && s.target.site.IsOwn && s.target.open != atBound
	}},
	{40, (*solver).followSlope, nil},
	{40, (*solver).tryEveryValue, nil},
	{200, (*solver).readBits, nil},
}

const maxRebased = 3

// quickMethods is how many of them take only a few runs.
const quickMethods = 4

// price is what the next method would cost on an entry, weighed by how much the target looks like a trigger. It is
// negative if there is none. The base seldom changes, but closer ones may keep coming, so those pay for the past.
func (t *target) price(e *entry) int {
	next := t.tried[e]
	if t.open == 0 || next == len(methods) || t.isCase && (next > 0 || len(t.tried) >= maxCases/2) {
		return -1
	}
	price := e.cost * methods[next].runs << (2 * t.rebased)
	if e != t.base {
		price += 16 * t.spent
	}
	switch {
	case t.open == atBound || !t.site.IsOwn:
		return 4 * price
	case t.isBehindMagic:
		return price / 64
	case t.isMagic:
		return price / 16
	case t.isClimbing:
		return price / 8
	}
	return price
}

// solveNext does the cheapest piece of work that is left, and reports whether there was any. Of equal
// targets it takes the latest to be reached, so that it follows a chain of conditions to its end.
func (h *hunter) solveNext() bool {
	var best *target
	var from *entry
	least := h.left
	for _, t := range h.targets {
		for _, e := range [...]*entry{t.closest, t.base} {
			if t.open == 0 {
				break
			} else if price := t.price(e); price >= 0 && price <= least {
				best, from, least = t, e, price
			}
		}
	}
	if best == nil {
		return false
	}
	seen, _ := from.closest(best, -1)
	s, before, m := &solver{hunter: h, from: from, seen: seen, open: best.open}, h.left, methods[best.tried[from]]
	if m.suits == nil || m.suits(from, seen) {
		for _, k := range from.knobs(seen.item) {
			if !s.isDone() {
				m.apply(s, k)
			}
		}
	}
	best.tried[from]++
	if from != best.base {
		best.spent += before - h.left
	} else if best.tried[from] == len(methods) && best.closest != from && best.rebased < maxRebased {
		best.base, best.rebased = best.closest, best.rebased+1
	}
	return true
}
