package subject

import (
	"fmt"
	"time"
)

type id uint64

const (
	firstID id = 7
	pause      = time.Second
)

type clerk struct {
	last, seen id
	status     uint16
	calls      int
	due        time.Duration
	open       bool
	fields     [3]uint64
	log        []uint64
}

func (c *clerk) store(id id, status uint16, now time.Duration) (uint64, error) {
	if id == c.last {
		return 0, fmt.Errorf("%d again, after %d", uint32(id), 5)
	}
	c.seen = c.last
	c.last = id
	c.status = status
	c.calls++
	c.due = now + pause
	c.open = id != firstID && id != 3
	c.fields[0] = uint64(id)
	c.fields[1] = uint64(status)
	c.fields[2] = low(uint64(id)) | 1<<(status%4)
	return c.fields[0], nil
}

func low(n uint64) uint64 { return n & 0xff }

func (c *clerk) note() { c.log = append(c.log, uint64(c.last)) }

func (c *clerk) close(n uint64) bool {
	before := len(c.log)
	c.note()
	after := len(c.log)
	c.last = id(before + after)
	if n < 4 { // a comment, in a statement that is copied
		c.open = true
		return false
	}
	c.calls += after
	return c.open
}

// Exercise returns all that the package does with some large and small inputs.
func Exercise() (story string) {
	defer func() { story += fmt.Sprint(recover()) }()
	c, counter := clerk{}, counter{}
	c.calls = 1<<15 - 2
	counter.limit = 3
	for i, n := range []uint64{7, 7, 3, 1<<32 + 3, 1<<16 + 3, 4, 2, 300} {
		value, err := c.store(id(n), uint16(n), time.Duration(n))
		story += fmt.Sprintln(value, err, c)
		story += fmt.Sprintln(c.close(n), c, counter.add(int(n), i > 4), counter.count, counter.limit, counter.full)
	}
	return story
}
