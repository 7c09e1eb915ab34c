package live

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/doorbell/doorbell/internal/words"
)

const throttleInterval = time.Second

// throttle logs troubles that a client or a disk can repeat without end. Each message appears at most
// once in an interval, with the number of its kind that were left out before it.
type throttle struct {
	log     *slog.Logger
	lock    sync.Mutex
	kinds   map[string]*troubleKind
	writers sync.WaitGroup
}

type troubleKind struct {
	quietUntil time.Time
	isWriting  bool
	leftOut    uint64
}

func newThrottle(log *slog.Logger) *throttle {
	return &throttle{log: log, kinds: map[string]*troubleKind{}}
}

// note never waits for the logger, since the device's goroutines call it.
func (t *throttle) note(level slog.Level, message string, cause error) {
	t.lock.Lock()
	defer t.lock.Unlock()
	kind := t.kinds[message]
	if kind == nil {
		kind = new(troubleKind)
		t.kinds[message] = kind
	}
	if kind.isWriting || time.Now().Before(kind.quietUntil) {
		kind.leftOut++
		return
	}
	leftOut := kind.leftOut
	*kind = troubleKind{quietUntil: time.Now().Add(throttleInterval), isWriting: true}
	t.writers.Go(func() {
		t.log.Log(context.Background(), level, message, "error", inert(cause), "left_out", leftOut)
		t.lock.Lock()
		defer t.lock.Unlock()
		kind.isWriting = false
	})
}

// close waits for the messages that are being written. No note may follow.
func (t *throttle) close() { t.writers.Wait() }

// inert is for an error that may quote a driver.
func inert(err error) string { return words.Printable(err.Error()) }
