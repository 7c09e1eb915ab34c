// Package testclock lets the tests of the device packages wait in no time.
package testclock

import "time"

// Clock moves only when slept on.
type Clock struct{ now time.Duration }

func (c *Clock) Now() time.Duration    { return c.now }
func (c *Clock) Sleep(d time.Duration) { c.now += d }
