// Package subject has something for each rule to mutate.
package subject

import "sync"

type counter struct {
	lock         sync.Mutex
	count, limit int
	full         bool
}

func (c *counter) add(n int, force bool) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	if n < 0 || c.full && !force {
		return false
	}
	if c.count++; c.count == c.limit {
		c.count, c.full = 0, true
	}
	switch n {
	case 2:
		c.count += min(n, c.limit-1)
	}
	unusedOtherwise := n
	c.limit = max(c.limit, unusedOtherwise)
	return c.count >= n
}
