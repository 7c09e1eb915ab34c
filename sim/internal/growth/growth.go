// Package growth looks into a value from outside, for what grows with its use: memory that is never given
// back, and counts of 32 bits. No run is long enough to be harmed by either, but a busy day is.
package growth

import (
	"maps"
	"reflect"
	"slices"
)

// Sample is what some values could reach at one moment, but through interfaces, which lead to what was passed in.
type Sample struct {
	// Items counts pointers and the elements of slices and maps.
	Items int
	// narrow has the greatest value of each field of 32 bits, by its type's name and its own.
	narrow map[string]uint64
	seen   map[uintptr]bool
}

// Take samples the values, which are pointers.
func Take(values ...reflect.Value) Sample {
	s := Sample{narrow: map[string]uint64{}, seen: map[uintptr]bool{}}
	for _, value := range values {
		s.add(value)
	}
	s.seen = nil
	return s
}

func (s *Sample) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && !s.seen[v.Pointer()] {
			s.seen[v.Pointer()] = true
			s.Items++
			s.add(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.Kind() == reflect.Uint32 || field.Kind() == reflect.Int32 {
				name := v.Type().String() + "." + v.Type().Field(i).Name
				s.narrow[name] = max(s.narrow[name], valueOf(field))
			} else {
				s.add(field)
			}
		}
	case reflect.Map:
		s.Items += v.Len()
	case reflect.Slice:
		s.addSlice(v)
	}
}

func (s *Sample) addSlice(v reflect.Value) {
	switch element := v.Type().Elem(); {
	case element == reflect.TypeFor[[]byte]():
		s.Items += v.Len() // the pages themselves are the client's
	case element.Kind() == reflect.Uint8 || element.Name() == "IOVA":
		s.Items += v.Len() / 512 // a long transfer's list is no leak
	default:
		s.Items += v.Len()
		for i := range v.Len() {
			s.add(v.Index(i))
		}
	}
}

func valueOf(integer reflect.Value) uint64 {
	if integer.CanUint() {
		return integer.Uint()
	}
	return uint64(max(integer.Int(), 0))
}

// Looks is how many samples NarrowCount needs.
const Looks = 4

// NarrowCount names a field of 32 bits that counts the work done, or returns "". Before each sample there has been
// about twice as much work as before the last, so such a field gains about twice as much each time.
func NarrowCount(samples [Looks]Sample) string {
	for _, field := range slices.Sorted(maps.Keys(samples[0].narrow)) {
		counts, gain := true, uint64(8)
		for i := 1; i < Looks && counts; i++ {
			was, is := samples[i-1].narrow[field], samples[i].narrow[field]
			counts, gain = is > was && 2*(is-was) >= 3*gain, is-was
		}
		if counts {
			return field
		}
	}
	return ""
}
