package hunt

import (
	"math"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
)

// field is one number of a trial. Any values of the fields make a run.
type field uint8

const (
	// These belong to a request, as in a scenario.
	lba field = iota
	blocks
	verb
	id // with 0, one more than the last request's
	address
	offset
	// start is the address and the offset together, as they are in a command. It is not stored.
	start
	split
	durable
	scatter
	// times is how often it is made, each time stride blocks further on. With adjacent, each starts where the last request ended.
	times
	stride
	adjacent
	// pause comes before it. Then it loses so many races, has so many tokens expire, goes as far as its stage, and waits for the delay.
	pause
	races
	expiries
	stage
	delay
	// open leaves it pending when the next is made.
	open
	trouble
	// byRival gives it to a second instance of the driver, and handover replaces the first while it is pending.
	byRival
	handover
	// begunBy gives it to a built-in driver, from which a new instance inherits it. piecesDone comes before its stage.
	begunBy
	piecesDone

	// These belong to the whole trial.
	capacity
	namespace
	clock
	depth
	blockShift
	transferShift
	zeroesShift // with 0, no limit
	discardLimit
	distrustFUA
	layout
	deadline
	lifetime
	// rounds is how often the whole list of requests is made.
	rounds
	fields

	requestFields = capacity
)

const (
	year = uint64(365 * 24 * time.Hour)
	// maxTime leaves a run a year for its timers, within the 200 that a scenario may take.
	maxTime     = 199 * year
	maxRequests = 270_000
	// maxItems is the most kinds of request in a trial that is traced.
	maxItems = 12
)

// limit is the values that a field may take. They are multiples of 1<<shift.
type limit struct {
	least, most uint64
	shift       int
}

var limits = [fields]limit{
	lba: {most: scenario.MaxBlocks - 1}, blocks: {least: 1, most: scenario.MaxBlocks}, verb: {least: uint64(scenario.Read), most: uint64(scenario.Discard)},
	id: {most: math.MaxUint64}, address: {most: math.MaxUint64, shift: 12}, offset: {most: nvme.PageBytes - 1, shift: 2}, start: {most: math.MaxUint64, shift: 2}, split: {most: 2047},
	durable: {most: 1}, scatter: {most: 1}, times: {least: 1, most: maxRequests}, stride: {most: scenario.MaxBlocks - 1}, adjacent: {most: 1},
	pause: {most: maxTime}, races: {most: 1023}, expiries: {most: 31}, stage: {most: uint64(len(stages) - 1)}, delay: {most: uint64(time.Hour)},
	open: {most: 1}, trouble: {most: uint64(len(troubles) - 1)}, byRival: {most: 1}, handover: {most: 1},
	begunBy: {most: uint64(len(predecessors) - 1)}, piecesDone: {most: 7},

	capacity: {least: 1, most: scenario.MaxBlocks}, namespace: {least: 1, most: 1 << 24}, clock: {most: maxTime}, depth: {least: 1, most: 64},
	blockShift: {least: 9, most: 12}, transferShift: {least: 1, most: 10}, zeroesShift: {most: 16}, discardLimit: {most: scenario.MaxBlocks},
	distrustFUA: {most: 1}, layout: {most: 15}, rounds: {least: 1, most: maxRequests},
	deadline: {least: uint64(30 * time.Second), most: uint64(time.Hour)}, lifetime: {least: uint64(time.Second), most: uint64(time.Hour)},
}

func (l limit) has(value uint64) bool { return value >= l.least && value <= l.most }

// isFew reports whether every value can be tried.
func (l limit) isFew() bool { return l.most-l.least <= 16 }

// isName reports whether a field only names something, so that a large value costs no more than a small one.
func (f field) isName() bool {
	return f == lba || f == id || f == address || f == start || f == clock || f == capacity || f == namespace
}

// item is one kind of request.
type item [requestFields]uint64

// trial is the input of one run.
type trial struct {
	// setting has only the fields from requestFields on.
	setting [fields]uint64
	items   []item
}

// knob is a field of the setting, or of one item.
type knob struct {
	field field
	item  int
}

func (t *trial) at(k knob) *uint64 {
	if k.field >= requestFields {
		return &t.setting[k.field]
	}
	return &t.items[k.item][k.field]
}

func (t *trial) get(k knob) uint64 {
	if k.field == start {
		return t.items[k.item][address] + t.items[k.item][offset]
	}
	return *t.at(k)
}

func (t *trial) clone() *trial { return &trial{t.setting, slices.Clone(t.items)} }

// with returns a copy in which the knob is set.
func (t *trial) with(k knob, value uint64) *trial {
	c := t.clone()
	c.set(k, value)
	return c
}

// unlimited lifts the limits on one command, as far as they go.
func (t *trial) unlimited() *trial {
	t.setting[transferShift], t.setting[zeroesShift], t.setting[discardLimit] = limits[transferShift].most, 0, 0
	return t
}

// set changes what else must change for the value to stand.
func (t *trial) set(k knob, value uint64) {
	l := limits[k.field]
	*t.at(k) = min(max(value, l.least), l.most) >> l.shift << l.shift
	switch k.field {
	case start:
		it := &t.items[k.item]
		it[address], it[offset], it[start] = it[start]&^(nvme.PageBytes-1), it[start]%nvme.PageBytes, 0
	case lba, blocks:
		if it := &t.items[k.item]; it[k.field] >= t.setting[capacity] || k.field == lba {
			t.setting[capacity] = min(max(t.setting[capacity], it[lba]+it[blocks]), scenario.MaxBlocks)
		}
	case capacity:
		for i := range t.items {
			t.items[i][lba] %= t.setting[capacity]
		}
	}
}

// knobs lists those of one item first, then those of the setting, those of the item's neighbours, and the verbs of the rest.
func (t *trial) knobs(first int) (all []knob) {
	ofItem := func(i int) {
		for f := range requestFields {
			if i >= 0 && i < len(t.items) && t.items[i].uses(f) {
				all = append(all, knob{f, i})
			}
		}
	}
	ofItem(first)
	for f := requestFields; f < fields; f++ {
		all = append(all, knob{field: f})
	}
	ofItem(first - 1)
	ofItem(first + 1)
	for i := range t.items {
		if i < first-1 || i > first+1 {
			all = append(all, knob{verb, i})
		}
	}
	return all
}

func (it *item) uses(f field) bool {
	switch v := scenario.Verb(it[verb]); f {
	case lba, blocks, adjacent:
		return v != scenario.Flush
	case stride:
		return v != scenario.Flush && it[times] > 1
	case address, offset, start, split, scatter:
		return v == scenario.Read || v == scenario.Write
	case durable:
		return v == scenario.Write || v == scenario.WriteZeroes
	}
	return true
}

// plainTrial has values that are unlike each other, so that a compared value shows where it came from.
func plainTrial(items ...item) *trial {
	return &trial{items: items, setting: [fields]uint64{
		capacity: 0x7b3c_91d5_e680, namespace: 0x2b7, clock: 0x1d3_5a97_c4e1, depth: 8, blockShift: 9, transferShift: 5, rounds: 1,
		deadline: limits[deadline].least, lifetime: limits[lifetime].least,
	}}
}

func plainItem(v scenario.Verb) item {
	return item{verb: uint64(v), lba: 0x2_6d39_b4a7, blocks: 19, address: 0x5_c3a7_1000, times: 1}
}

// and returns a copy with one field changed.
func (it item) and(f field, value uint64) item {
	it[f] = value
	return it
}
