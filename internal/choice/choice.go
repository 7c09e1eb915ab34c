// Package choice makes the random decisions of a simulated run, as a function of its seed.
//
// Callers order their options so that 0 is the plainest: the first option, the shortest
// delay, no fault. The zero [Source] always answers 0, and so gives a valid, quiet run.
package choice

import "math/bits"

// Source is a stream of decisions, from the generator SplitMix64.
type Source struct {
	seeded bool
	state  uint64
}

// Seed returns a source whose decisions are a function of seed alone.
// Scenario files rely on this stream, so it may never change.
func Seed(seed uint64) Source { return Source{seeded: true, state: seed} }

// Uint64 decides 64 bits.
func (s *Source) Uint64() uint64 {
	if !s.seeded {
		return 0
	}
	s.state += 0x9e3779b97f4a7c15
	z := s.state
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Below decides a number from 0 to n-1. It does not advance the stream when n is at most 1.
func (s *Source) Below(n uint64) uint64 {
	if n <= 1 {
		return 0
	}
	high, _ := bits.Mul64(s.Uint64(), n)
	return high
}

// Between decides a number from low to high, both included.
func (s *Source) Between(low, high int) int { return low + int(s.Below(uint64(high-low+1))) }

// OneIn is true once in n times, and never when n is 0.
func (s *Source) OneIn(n int) bool { return n > 0 && s.Below(uint64(n)) == uint64(n-1) }

// Pick decides on one of the options.
func Pick[T any](s *Source, options ...T) T { return options[s.Below(uint64(len(options)))] }

// Shuffle puts the list in an order drawn from the source.
func Shuffle[T any](s *Source, list []T) {
	for i := len(list) - 1; i > 0; i-- {
		other := s.Between(0, i)
		list[i], list[other] = list[other], list[i]
	}
}
