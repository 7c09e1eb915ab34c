// Package choice is the one source of a simulated run's decisions.
//
// Zero is always the plainest answer: the first option, the shortest delay, no
// fault. So a tape that has run out still gives a valid, quiet run.
package choice

import "math/bits"

// Source makes decisions from a seed or from a byte tape. The zero Source is an
// empty tape.
type Source struct {
	seeded bool
	state  uint64
	tape   []byte
}

// Seed returns a source whose decisions are a function of seed alone.
// Scenario files rely on this stream, so it may never change.
func Seed(seed uint64) Source { return Source{seeded: true, state: seed} }

// Tape returns a source that spends as few of the bytes as each decision needs.
func Tape(tape []byte) Source { return Source{tape: tape} }

// Uint64 decides 64 bits.
func (s *Source) Uint64() uint64 {
	if !s.seeded {
		return s.read(8)
	}
	return s.splitMix64()
}

func (s *Source) splitMix64() uint64 {
	s.state += 0x9e3779b97f4a7c15
	z := s.state
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Below decides a number from 0 to n-1. It spends nothing when n is at most 1.
func (s *Source) Below(n uint64) uint64 {
	if n <= 1 {
		return 0
	}
	if !s.seeded {
		return s.read((bits.Len64(n-1)+7)/8) % n
	}
	high, _ := bits.Mul64(s.splitMix64(), n)
	return high
}

// Between decides a number from low to high, both included.
func (s *Source) Between(low, high int) int { return low + int(s.Below(uint64(high-low+1))) }

// OneIn is true once in n times, and never when n is 0.
func (s *Source) OneIn(n int) bool { return n > 0 && s.Below(uint64(n)) == uint64(n-1) }

// Pick decides on one of the options.
func Pick[T any](s *Source, options ...T) T { return options[s.Below(uint64(len(options)))] }

func (s *Source) read(count int) uint64 {
	count = min(count, len(s.tape))
	var v uint64
	for i, b := range s.tape[:count] {
		v |= uint64(b) << (8 * i)
	}
	s.tape = s.tape[count:]
	return v
}
