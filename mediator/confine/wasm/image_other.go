//go:build !linux

package wasm

// Only Linux says which pages were written. Elsewhere the whole memory is restored.

type sharedImage struct{}

type mapping struct{ bytes []byte }

func shareImage([]byte, int) *sharedImage             { return nil }
func (*sharedImage) close()                           {}
func (*sharedImage) newMapping() *mapping             { return nil }
func (*mapping) free()                                {}
func (*mapping) written(int, func(from, to int)) bool { return false }
