package payload

import "github.com/doorbell/doorbell/device"

// maxArenaPages bounds what an Arena keeps.
const maxArenaPages = 1024

// Arena hands out the pages that a run's mediators start with, and takes them all back for the next run.
// They would otherwise be half of all that a short run allocates. The zero Arena is ready to use.
type Arena struct {
	memory []byte
	// usedBytes counts what has been asked for since the last Reset, which may be more than there is.
	usedBytes int
}

// NewPages is like [device.NewPages].
func (a *Arena) NewPages(count int) []byte {
	start := a.usedBytes
	if a.usedBytes += count * device.PageBytes; a.usedBytes > len(a.memory) {
		return device.NewPages(count)
	}
	pages := a.memory[start:a.usedBytes:a.usedBytes]
	clear(pages)
	return pages
}

// Reset takes back all the pages, which nothing may use any more. It makes room for as many again.
func (a *Arena) Reset() {
	if pages := min(a.usedBytes/device.PageBytes, maxArenaPages); pages*device.PageBytes > len(a.memory) {
		a.memory = device.NewPages(pages)
	}
	a.usedBytes = 0
}
