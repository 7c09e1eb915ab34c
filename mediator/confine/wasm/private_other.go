//go:build !unix

package wasm

// isPrivate cannot tell here, so nothing is cached.
func isPrivate(string) bool { return false }
