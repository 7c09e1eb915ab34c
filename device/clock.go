package device

import "time"

// Clock is the only way that code above a [Bus] tells the time or waits.
type Clock interface {
	// Now returns the time since some fixed moment. It never goes back.
	Now() time.Duration
	// Sleep returns once Now has advanced by at least the duration.
	Sleep(time.Duration)
}

// SystemClock returns the operating system's monotonic clock, starting at zero.
func SystemClock() Clock { return systemClock{start: time.Now()} }

type systemClock struct{ start time.Time }

func (c systemClock) Now() time.Duration  { return time.Since(c.start) }
func (systemClock) Sleep(d time.Duration) { time.Sleep(d) }
