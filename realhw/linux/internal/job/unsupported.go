//go:build !linux

package job

// Serve does nothing on this system.
func Serve() {}
