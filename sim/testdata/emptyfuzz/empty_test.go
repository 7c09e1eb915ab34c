// Package emptyfuzz is the yardstick of BenchmarkFuzzing.
package emptyfuzz

import "testing"

func FuzzEmpty(f *testing.F) { f.Fuzz(func(*testing.T, []byte) {}) }
