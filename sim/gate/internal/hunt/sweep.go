package hunt

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	maxNumbers = 4096
	// requestsPerSweep is how many share a run, since starting a driver costs as much as a hundred of them.
	requestsPerSweep = 96
	// nearby is how far apart two constants may be in the code, and still be tried as conditions of one trigger.
	nearby = 4
)

// distinct returns each constant once. A negative one is most likely subtracted, to test for a range.
func distinct(constants []uint64) (numbers []uint64) {
	seen := map[uint64]bool{}
	for _, c := range constants {
		for _, n := range [...]uint64{c, -c} {
			if (n == c || n <= scenario.MaxBlocks) && !seen[n] && len(numbers) < maxNumbers {
				seen[n], numbers = true, append(numbers, n)
			}
		}
	}
	return numbers
}

// sweep tries the constants in requests and settings, until only so much of the budget is left: each large
// one alone, then with the small ones that lie near it in the code, and last all together at random.
func (h *hunter) sweep(keep int) {
	large := slices.DeleteFunc(slices.Clone(h.numbers), isSmall)
	var items []item
	for _, n := range large {
		items = append(items, variety(plainItem(0).and(blocks, 1).and(lba, min(n, limits[lba].most)).and(id, n).and(address, n&^(nvme.PageBytes-1)))...)
	}
	h.playAll(items, keep)
	for _, n := range large {
		if h.left > keep && n <= maxTime {
			h.playBlind(settingOf(n))
		}
	}
	h.playAll(h.pairs(), keep)
	for len(h.Constants) > 0 && h.left > keep && !h.stopped {
		h.playBlind(h.guess())
	}
}

func isSmall(n uint64) bool { return n <= 256 }

func (h *hunter) playAll(items []item, keep int) {
	for chunk := range slices.Chunk(items, 4*requestsPerSweep) {
		if t := plainTrial(chunk...); h.left > keep {
			t.setting[capacity] = scenario.MaxBlocks
			h.playBlind(t)
		}
	}
}

// settingOf has a number as the capacity, the namespace and the time, with each kind of request at each end of the device.
func settingOf(n uint64) *trial {
	t := plainTrial(slices.Concat(variety(plainItem(0).and(lba, 0)), variety(plainItem(0).and(lba, limits[lba].most)))...)
	for _, f := range [...]field{capacity, namespace, clock} {
		if limits[f].has(n + 1) {
			t.setting[f] = n
		}
	}
	t.items[len(t.items)/2][pause] = 1
	return t
}

// pairs has each large constant as an LBA, shifted by each small one near it, with each of those as the length.
func (h *hunter) pairs() (items []item) {
	const maxPairs = 1 << 13
	seen := map[[2]uint64]bool{}
	for i, n := range h.Constants {
		if n = min(n, -n); isSmall(n) {
			continue
		}
		small := append(slices.DeleteFunc(slices.Clone(h.Constants[max(i-nearby, 0):min(i+nearby+1, len(h.Constants))]), func(n uint64) bool { return !isSmall(n) }), 0)
		for _, shift := range small {
			for _, length := range small {
				pair := [2]uint64{n << shift, max(length, 1)}
				if pair[0]>>shift != n || !limits[lba].has(pair[0]) || seen[pair] || len(seen) == maxPairs {
					continue
				}
				seen[pair] = true
				for _, v := range [...]scenario.Verb{scenario.Read, scenario.Write, scenario.WriteZeroes, scenario.Discard} {
					items = append(items, plainItem(v).and(lba, pair[0]).and(blocks, pair[1]).and(durable, h.random.Below(2)))
				}
			}
		}
	}
	return items
}

// playBlind runs a trial that is too mixed to solve anything from.
func (h *hunter) playBlind(t *trial) {
	const most = 16 * longCost
	if s := h.write(t, most); h.goesOn() && s.cost <= most && s.number > 0 {
		h.left -= h.play(s, nil)
	}
	h.left--
}

func (h *hunter) guess() *trial {
	r, t := &h.random, plainTrial()
	t.setting[capacity] = scenario.MaxBlocks
	at := h.anyPlace()
	for f := requestFields; f < rounds; f++ {
		if value := h.constantNear(at, f); limits[f].isFew() {
			t.setting[f] = h.anyValue(f)
		} else if r.OneIn(3) && limits[f].has(value) && (f != capacity || r.OneIn(2)) {
			t.setting[f] = value
		}
	}
	for len(t.items) < requestsPerSweep {
		if r.OneIn(2) {
			at = h.anyPlace()
		}
		t.items = append(t.items, plainItem(scenario.Verb(h.anyValue(verb))).and(durable, r.Below(2)).and(blocks, choice.Pick[uint64](r, 1, 1, 8, 19)))
		i := len(t.items) - 1
		for _, f := range [...]field{lba, blocks, id, offset, address, pause} {
			value := h.constantNear(at, f)
			isDear := f == blocks && (t.items[i].uses(address) && value > 1024 || value>>6 > t.setting[discardLimit]-1 && value > 64 || t.items[i][verb] == uint64(scenario.WriteZeroes) && value > 4096)
			if limits[f].has(value) && !isDear && (f == lba || r.OneIn(2)) && (f != pause || value < year && r.OneIn(4)) {
				t.items[i][f] = value >> limits[f].shift << limits[f].shift
			}
		}
		if r.OneIn(16) {
			t.items[i][lba] -= min(t.items[i][lba], t.items[i][blocks]) // it ends at the constant
		}
	}
	return t
}

// anyPlace returns the index of a constant, most often of one that is too large to be an offset or a size.
func (h *hunter) anyPlace() (at int) {
	for range 8 {
		if at = h.random.Between(0, len(h.Constants)-1); min(h.Constants[at], -h.Constants[at]) > 1024 {
			break
		}
	}
	return at
}

// constantNear returns a guess at the value of a field: a constant, a neighbour of it, or one that a shift or a mask would make it of.
func (h *hunter) constantNear(at int, f field) uint64 {
	r := &h.random
	if f != lba || r.OneIn(2) {
		at = min(max(at+r.Between(-nearby, nearby), 0), len(h.Constants)-1)
	}
	n := h.Constants[at]
	if int64(n) < 0 && (f != id || r.OneIn(2)) {
		n = -n
	}
	switch r.Between(0, 7) {
	case 0:
		return n + 1
	case 1:
		return n - 1
	case 2, 3:
		if f.isName() {
			return n << choice.Pick(r, 8, 12, 16, 20, 24, 32, 32, 40, r.Between(1, 47))
		}
	}
	return n
}
