// Package halftested has a test that lets one mutant through.
package halftested

// Both reports whether a and b hold.
func Both(a, b bool) bool { return a && b }
