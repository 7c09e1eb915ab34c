//go:build unix

package wasm

import (
	"os"
	"syscall"
)

// isPrivate reports whether a folder is this user's, and nobody else can write to it.
func isPrivate(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && info.Mode().Perm()&0o022 == 0
}
