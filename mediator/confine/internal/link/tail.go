package link

import (
	"sync"

	"github.com/doorbell/doorbell/mediator/confine"
)

const (
	// TailBytes is how much of a driver's stderr is kept.
	TailBytes = 4096
	// MaxPrintedBytes bounds what a driver may print while it starts, or handles one event.
	MaxPrintedBytes = 1 << 20
)

// PrintedTooMuch returns the failure of a driver that is past [MaxPrintedBytes].
func PrintedTooMuch() *confine.Failure {
	return Fail(confine.Flood, "it printed over %d bytes for one event", MaxPrintedBytes)
}

// Tail keeps the end of what is written to it. It is safe for many goroutines,
// and the zero value is ready.
type Tail struct {
	mutex sync.Mutex
	kept  []byte
}

// Write never fails.
func (t *Tail) Write(b []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.kept = end(append(t.kept, end(b)...))
	return len(b), nil
}

// String returns the last [TailBytes] bytes.
func (t *Tail) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return string(t.kept)
}

func end(b []byte) []byte { return b[max(len(b)-TailBytes, 0):] }
