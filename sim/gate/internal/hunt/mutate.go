package hunt

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/scenario"
)

// mutant returns a trial that is a few changes away from one that did something new, or came close to it.
func (h *hunter) mutant() *trial {
	r := &h.random
	t, site := h.parent()
	for range 1 << r.Between(0, 2) {
		i := r.Between(0, len(t.items)-1)
		switch r.Between(0, 11) {
		case 0, 1:
			t.items = slices.Insert(t.items, choice.Pick(r, i, len(t.items), len(t.items)), h.sibling(t.items[i]))
		case 2:
			other, _ := h.parent()
			t.items = slices.Insert(t.items, choice.Pick(r, 0, len(t.items)), other.items...)
		case 3:
			if len(t.items) > 1 {
				t.items = slices.Delete(t.items, i, i+1)
			}
		case 4:
			h.applySolutions(t, i, site)
		case 5, 6:
			h.change(t, knob{field: field(r.Between(int(requestFields), int(fields)-1))})
		case 7:
			h.change(t, knob{choice.Pick(r, lba, blocks, verb, times, open), i})
		default:
			h.change(t, knob{field(r.Between(0, int(requestFields)-1)), i})
		}
		t.items = t.items[max(len(t.items)-maxItems, 0):]
	}
	return t
}

// parent returns a copy of a trial to start from, and a site that it is near.
func (h *hunter) parent() (*trial, int) {
	const draws, cheap = 16, 1500
	r := &h.random
	for range draws {
		var e *entry
		site := r.Between(0, max(len(h.sites), 1)-1)
		if len(h.corpus) == 0 {
			break
		} else if r.OneIn(3) {
			last := len(h.corpus) - 1
			e = h.corpus[max(r.Between(0, last), r.Between(0, last))]
		}
		for i := 0; i < draws && e == nil; i++ {
			if t := choice.Pick(r, h.targets...); t.open&^atBound != 0 && t.site.IsOwn {
				e, site = t.closest, t.number
			}
		}
		if e != nil && r.Between(0, e.cost) < cheap {
			return e.clone(), site
		}
	}
	return plainTrial(plainItem(scenario.Verb(h.anyValue(verb)))), 0
}

// sibling returns a request of any kind that is on the same blocks as another, next to them, or elsewhere.
func (h *hunter) sibling(it item) item {
	r := &h.random
	next := plainItem(scenario.Verb(h.anyValue(verb))).and(durable, r.Below(2)).and(blocks, choice.Pick(r, it[blocks], 1, 8))
	if r.OneIn(3) {
		next = it.and(verb, choice.Pick(r, it[verb], next[verb]))
	}
	next[lba] = min(choice.Pick(r, it[lba], it[lba], it[lba]+it[blocks], it[lba]-next[blocks], it[lba]+1, h.anyValue(lba)), limits[lba].most)
	return next
}

// applySolutions puts together what was found for sites that lie close, since a driver may test them apart and act on them all.
func (h *hunter) applySolutions(t *trial, item, site int) {
	const near = 12
	r := &h.random
	if len(h.solved) > 0 && r.OneIn(2) {
		site = choice.Pick(r, h.solved...).site
	}
	for _, s := range h.solved {
		if max(s.site-site, site-s.site) <= near && !r.OneIn(4) {
			if t.set(knob{s.field, item}, s.value); r.OneIn(4) {
				t.items[item][verb] = s.verb
			}
		}
	}
}

func (h *hunter) change(t *trial, k knob) {
	r, x, l := &h.random, t.get(k), limits[k.field]
	value := h.anyValue(k.field)
	switch {
	case l.isFew():
	case k.field == times || k.field == rounds || k.field == races:
		value = choice.Pick(r, x+1, x+1, 2*x, x/2, 1+r.Below(8), 1<<r.Below(9)+r.Below(2))
	case r.OneIn(2):
		value = choice.Pick(r, x+1<<l.shift, x-1<<l.shift, x^1<<r.Below(uint64(bits.Len64(l.most))), h.boundary(t, k))
	case r.OneIn(2) && len(h.numbers) > 0:
		value = choice.Pick(r, h.numbers...) + r.Below(3) - 1
	}
	if l.has(value) {
		t.set(k, value)
	}
}

// anyValue draws small and large values alike, and often one beside a power of two.
func (h *hunter) anyValue(f field) uint64 {
	r, l := &h.random, limits[f]
	if l.isFew() {
		return l.least + r.Below(l.most-l.least+1)
	}
	width := r.Between(0, bits.Len64(l.most))
	if f == blocks && !r.OneIn(4) {
		width = r.Between(0, 9)
	}
	value := choice.Pick(r, r.Uint64()>>(64-width), r.Uint64()>>(64-width), 1<<width, 1<<width-1<<l.shift, 1<<width-r.Below(32)<<l.shift)
	return min(max(value, l.least), l.most)
}

// boundary returns a value at which a request meets a limit of the device, a power of two or another request.
func (h *hunter) boundary(t *trial, k knob) uint64 {
	r, v := &h.random, &t.setting
	it, other := &t.items[k.item], choice.Pick(r, t.items...)
	power, perPage := uint64(1)<<r.Between(8, 47), uint64(1)<<(12-v[blockShift])
	switch k.field {
	case lba:
		return choice.Pick(r, 0, v[capacity]-it[blocks], power-it[blocks], power-it[blocks]/2, other[lba], other[lba]+other[blocks], other[lba]+power)
	case blocks:
		limit := choice.Pick(r, perPage<<v[transferShift], perPage<<v[zeroesShift], v[discardLimit], perPage, 512*perPage, 1<<16, 1<<32-1)
		return limit*choice.Pick[uint64](r, 1, 1, 2, 3, 255, 256) + r.Below(3) - 1
	case id:
		return choice.Pick(r, other[id], other[id]+power, other[id]-1, 1+power, -r.Below(4))
	case address:
		return power<<12 - r.Below(4)<<12
	case capacity:
		return it[lba] + it[blocks] + r.Below(2)
	case clock, pause:
		return choice.Pick[uint64](r, 1, 1e3, 1e6, 1e9)<<choice.Pick(r, 15, 16, 31, 32) - r.Below(2)*r.Below(2e9)
	}
	return choice.Pick(r, limits[k.field].least, limits[k.field].most)
}
