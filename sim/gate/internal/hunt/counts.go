package hunt

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/sim/scenario"
)

// A driver may count anything, or lose a place in a table at it. The trial that comes closest to such a bound may be
// a crowd, which cannot grow far. So each of the things that can happen to a request is also tried on its own, again and again.

// habit is a trial that has been run with a count of fewRounds, and with twice that.
type habit struct {
	count           knob
	shorter, longer *entry
}

const fewRounds = 4

var maxPending = uint64(mediator.DefaultLimits().MaxPending)

func (h *hunter) learnHabits() {
	learnBy := func(k knob, t *trial) {
		if shorter, longer := h.run(t.with(k, fewRounds)), h.run(t.with(k, 2*fewRounds)); shorter != nil && longer != nil {
			h.habits = append(h.habits, habit{k, shorter, longer})
		}
	}
	learn := func(t *trial) { learnBy(knob{field: rounds}, t) }
	for _, it := range variety(plainItem(0).and(blocks, 1)) {
		learnBy(knob{field: times}, plainTrial(it.and(open, 1).and(stride, 1000)))
		learn(plainTrial(it))
		learn(plainTrial(it.and(adjacent, 1)))
		learn(plainTrial(it.and(stride, 1<<27+1)))
		learn(plainTrial(it.and(trouble, 1)))
		learn(plainTrial(it.and(races, 1)))
		learn(plainTrial(it.and(open, 1).and(stage, 2), it.and(stage, 1)))
		learn(plainTrial(it.and(expiries, 1)))
		learn(plainTrial(it.and(stage, 1).and(delay, 31e9)))
		for _, setback := range [...]item{it, it.and(trouble, 1), it.and(piecesDone, 1).and(races, 1), it.and(piecesDone, 1).and(stage, 1).and(delay, 31e9)} {
			learn(inPieces(setback))
		}
		learn(plainTrial(it.and(blocks, 256)))
	}
	write := plainItem(scenario.Write).and(blocks, 1)
	learnBy(knob{field: times}, plainTrial(write.and(open, 1)))
	learnBy(knob{field: races}, plainTrial(write))
	learnBy(knob{field: expiries}, plainTrial(write))
	for _, it := range [...]item{write.and(delay, 31e9), write.and(trouble, 2), write.and(pause, 3600e9), write.and(id, 7)} {
		learn(plainTrial(it))
	}
}

// inPieces returns a trial in which a request takes several commands.
func inPieces(it item) *trial {
	t := plainTrial(it.and(blocks, 41).and(offset, 0x1a4).and(scatter, 1))
	t.setting[transferShift], t.setting[zeroesShift], t.setting[discardLimit], t.setting[distrustFUA] = 1, 1, 16, 1
	return t
}

// repeatHabit takes the habits that would reach the bound soonest, and keeps them up until they do.
func (s *solver) repeatHabit(k knob) {
	const maxTried = 3
	type plan struct {
		solver
		count       knob
		value, cost uint64
	}
	var plans []plan
	t := s.seen.target
	if k.field != rounds {
		return
	}
	if t.hasRepeated = true; s.dependsOn(knob{field: clock}) {
		return // time passes as a habit is kept up, but can be set at no cost
	}
	for _, h := range s.habits {
		p, inShorter := h.shorter.closest(t, -1)
		q, inLonger := h.longer.closest(t, p.item)
		if !inShorter || !inLonger || q.distance() >= p.distance() {
			continue
		}
		gain := p.distance() - q.distance()
		if p.distance()/gain >= maxRequests {
			continue
		}
		value := fewRounds + (p.distance()*fewRounds+gain-1)/gain
		if limits[h.count.field].has(value) && (h.count.field != times || value <= maxPending) {
			cost := value * uint64(max(h.longer.cost-h.shorter.cost, 1))
			plans = append(plans, plan{solver{s.hunter, h.shorter, p, s.open}, h.count, value, cost})
		}
	}
	slices.SortStableFunc(plans, func(a, b plan) int { return cmp.Compare(a.cost, b.cost) })
	for _, p := range plans[:min(len(plans), maxTried)] {
		p.try(p.count, p.value)
		p.try(p.count, p.value+1)
	}
}

// keepsCounting looks, before a count is made very high, whether a lower one gets as far as it should. Many have a bound of their own.
func (s *solver) keepsCounting(k knob, value uint64) bool {
	const first, second = 270, 300 // more than can be pending
	if value < 4*second {
		return true
	}
	most := max(s.longLeft/16, longCost)
	p, reachedFirst := s.lookWithin(k, first, most)
	q, reachedSecond := s.lookWithin(k, second, most)
	return reachedFirst && reachedSecond && q.distance() < p.distance()
}
