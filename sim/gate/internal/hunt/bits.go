package hunt

import (
	"math"
	"math/big"
	"math/bits"
	"slices"
)

// readBits is for a knob that is shifted, masked, divided or taken modulo something. It flips each of the knob's
// bits in turn. A bit without which the target is not reached belongs to an earlier condition, and is left alone.
func (s *solver) readBits(k knob) {
	l, origin := limits[k.field], s.origin(k)
	if l.isFew() || !s.dependsOn(k) {
		return
	}
	var moved []point
	for bit := l.shift; bit < bits.Len64(l.most); bit++ {
		if p, found := s.look(k, origin.value^1<<bit); found && (p.a != origin.a || p.b != origin.b) {
			moved = append(moved, p)
		}
	}
	if len(moved) == 0 {
		s.stepByConstants(k, origin)
		return
	}
	flips := eliminate(origin, moved)
	if s.try(k, origin.value^flips); orders(s.seen.target.site) {
		s.extend(k, origin, moved[0])
	}
	s.solveModulo(k, origin, moved)
	// A high bit gives the best slope, unless the value has gone round by then, as an hour of the day does.
	for i := len(moved) - 1; i >= 0; i -= 1 + i/3 {
		s.interpolate(k, origin, moved[i])
	}
	s.descend(k, origin, moved)
}

// dependsOn reports whether changing many of a knob's bits at once moves the values, or loses them.
func (s *solver) dependsOn(k knob) bool {
	l, x := limits[k.field], s.from.get(k)
	width := bits.Len64(l.most) - 1
	far := []uint64{x ^ (1<<width-1)>>l.shift<<l.shift, x ^ 0x9e37_79b9_7f4a_7c15>>(64-width)>>l.shift<<l.shift}
	switch k.field { // more would not be run
	case blocks:
		far = []uint64{x ^ 0x1f, x + 0x2b5}
	case times, rounds, races, expiries:
		far = []uint64{x + 5}
	}
	for _, value := range far {
		p, found := s.look(k, value)
		if ran := s.from.variants[setting{k, value}] != nil; ran && (!found || p.gap() != s.seen.gap()) {
			return true
		}
	}
	return false
}

// eliminate returns the bits to flip that would make the values equal, if each flip toggles a fixed set of their bits.
func eliminate(origin point, moved []point) (flips uint64) {
	var basis [64]struct{ toggles, flips uint64 } // by the highest bit that each toggles
	reduce := func(toggles, flips uint64) (uint64, uint64) {
		for top := 63; top >= 0; top-- {
			if toggles>>top&1 != 0 {
				toggles, flips = toggles^basis[top].toggles, flips^basis[top].flips
			}
		}
		return toggles, flips
	}
	for _, p := range moved {
		if toggles, flips := reduce(p.a^p.b^origin.a^origin.b, p.value^origin.value); toggles != 0 {
			basis[bits.Len64(toggles)-1].toggles, basis[bits.Len64(toggles)-1].flips = toggles, flips
		}
	}
	_, flips = reduce(origin.a^origin.b, 0)
	return flips
}

// solveModulo is for a remainder. Each change of the knob differs from that of the gap by a multiple of the modulus.
func (s *solver) solveModulo(k knob, origin point, moved []point) {
	lowest := bits.TrailingZeros64(moved[0].value ^ origin.value)
	modulus := uint64(0)
	for _, p := range moved {
		wrapped := int64(p.value-origin.value) - (p.gap() - origin.gap())
		modulus = gcd(modulus, uint64(max(wrapped, -wrapped)))
	}
	if modulus > 2 {
		// The value must move in steps that keep the earlier conditions, which may be remainders too.
		for _, step := range append([]uint64{1 << lowest, 1 << min(lowest+8, 32)}, s.moduli...) {
			if turns, solvable := divideModulo(-origin.gap(), step, modulus); solvable {
				s.try(k, origin.value+turns*step)
				s.try(k, origin.value-(modulus-turns)*step)
			}
		}
		s.noteModulus(modulus)
	}
	// A compiler tests for a multiple by multiplying with the divisor's inverse.
	for _, p := range moved[:min(len(moved), 12)] {
		slope := uint64(p.gap() - origin.gap())
		if p.value < origin.value {
			slope = -slope
		}
		divisor := uint64(uint32(inverse(slope))) * (p.value ^ origin.value)
		if slope%2 == 1 && divisor > 2 && (inverse(slope)>>32)&0xfff == 0 && slope > math.MaxUint32 {
			for _, step := range append([]uint64{1, 1 << lowest}, s.moduli...) {
				if turns, solvable := divideModulo(-int64(origin.value%divisor), step, divisor); solvable {
					s.try(k, origin.value+turns*step)
				}
			}
			s.noteModulus(divisor)
		}
	}
}

// stepByConstants is for a remainder behind another. No bit of the knob is free then, but it can move by the first modulus.
func (s *solver) stepByConstants(k knob, origin point) {
	const maxTried = 48
	divisors := slices.DeleteFunc(slices.Clone(s.numbers), func(n uint64) bool { return n%2 == 0 && n%10 != 0 || n < 3 || n >= math.MaxUint32 })
	for _, step := range divisors[:min(len(divisors), maxTried)] {
		if !k.field.isName() || !s.seen.target.site.IsOwn {
			return
		}
		if p, found := s.look(k, origin.value+step); found && p.gap() != origin.gap() {
			for _, modulus := range divisors {
				turns, solvable := divideModulo(-origin.gap(), step, modulus)
				if solvable && (int64(step)-p.gap()+origin.gap())%int64(modulus) == 0 {
					s.try(k, origin.value+turns*step)
				}
			}
			return
		}
	}
}

func (h *hunter) noteModulus(modulus uint64) {
	const kept = 4
	if !slices.Contains(h.moduli, modulus) {
		h.moduli = append(h.moduli[max(len(h.moduli)-kept, 0):], modulus)
	}
}

// interpolate closes in on where the gap is zero, if it grows steadily with the knob, as a quotient does.
func (s *solver) interpolate(k knob, p, q point) {
	const maxSteps = 8
	l := limits[k.field]
	for range maxSteps {
		if p.gap() == q.gap() {
			return
		}
		// The aim is a little past the bound: by half a unit for whole numbers, since a quotient is rounded.
		gap := q.realGap() + math.Copysign(0.5, q.realGap())
		if s.seen.target.site.Float {
			gap = q.realGap() * (1 + 1e-9)
		}
		move := -gap * float64(int64(q.value-p.value)) / (q.realGap() - p.realGap())
		if !(math.Abs(move) < 1<<63) {
			return
		}
		next, found := s.try(k, (q.value+uint64(int64(move)))>>l.shift<<l.shift)
		if !found || next.distance() > max(p.distance(), q.distance()) {
			return
		}
		if (next.gap() < 0) != (q.gap() < 0) || (p.gap() < 0) == (q.gap() < 0) {
			p = q
		}
		q = next
	}
}

// descend adds or takes away each bit that matters, from the highest, if that brings the values closer.
func (s *solver) descend(k knob, best point, moved []point) {
	origin := best.value
	for i := len(moved) - 1; i >= 0; i-- {
		bit := moved[i].value ^ origin
		for _, value := range [...]uint64{best.value ^ bit, 2*best.value - (best.value ^ bit)} {
			if p, found := s.look(k, value); found && p.distance() < best.distance() {
				best = p
				break
			}
		}
	}
	if best.value != origin {
		s.tryAround(k, best.value, moved[0].value^origin)
	}
}

// inverse returns the inverse of an odd number modulo 2^64.
func inverse(odd uint64) uint64 {
	x := odd // right in its low three bits, and each step doubles that
	for range 5 {
		x *= 2 - odd*x
	}
	return x
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// divideModulo returns how many steps add up to the sum, modulo the modulus, if any number does.
func divideModulo(sum int64, step, modulus uint64) (turns uint64, solvable bool) {
	common := gcd(step, modulus)
	if common > math.MaxInt64 || sum%int64(common) != 0 {
		return 0, false
	}
	m := new(big.Int).SetUint64(modulus / common)
	n := new(big.Int).ModInverse(new(big.Int).SetUint64(step/common), m)
	return n.Mod(n.Mul(n, big.NewInt(sum/int64(common))), m).Uint64(), true
}
