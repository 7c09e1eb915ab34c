package driver

import "math/bits"

// MaxSlots is the greatest queue depth.
const MaxSlots = 64

// Slot is a place for one outstanding command, with list pages of its own.
type Slot uint16

// SlotSet has bit i set when slot i is in it.
type SlotSet uint64

// Has reports whether slot is in the set.
func (s SlotSet) Has(slot Slot) bool { return s>>slot&1 != 0 }

// With returns the set with slot added.
func (s SlotSet) With(slot Slot) SlotSet { return s | 1<<slot }

// Without returns the set with slot removed.
func (s SlotSet) Without(slot Slot) SlotSet { return s &^ (1 << slot) }

// Len counts the slots.
func (s SlotSet) Len() int { return bits.OnesCount64(uint64(s)) }

// Lowest returns the lowest slot of a set that is not empty.
func (s SlotSet) Lowest() Slot { return Slot(bits.TrailingZeros64(uint64(s))) }
