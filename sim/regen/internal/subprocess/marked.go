//go:build unix

package subprocess

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
)

// maxSweeps bounds the search for processes, in case they fork as fast as they are killed.
const maxSweeps = 100

// killMarked kills the command's descendants that left its process group. It knows them
// by the random mark in their environment, and finds none where there is no /proc.
func killMarked(mark string) {
	isMarked := func(path string) bool {
		environment, _ := os.ReadFile(path)
		return bytes.Contains(environment, []byte(mark))
	}
	for sweep, found := 0, true; found && sweep < maxSweeps; sweep++ {
		found = false
		paths, _ := filepath.Glob("/proc/[0-9]*/environ")
		for _, path := range paths {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			if err != nil || !isMarked(path) {
				continue
			}
			// The handle pins the process, so a second look rules out a reused number.
			if process, err := os.FindProcess(pid); err == nil {
				found = isMarked(path) && process.Kill() == nil || found
				_ = process.Release()
			}
		}
	}
}
