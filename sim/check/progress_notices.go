package check

// This part of the progress check requires that a driver hears all that it needs to go on: the end of
// each of its commands and requests, a tick when another driver's command ends, and a tick in every
// interval. A driver that is left in the dark stalls, and would get the blame.

// judgesNotices is false for a trace that does not record them.
func (c *progressCheck) judgesNotices() bool { return c.setup.TickInterval > 0 }

func (c *progressCheck) requireNoticesGiven() {
	c.noticesChanged = false
	for _, id := range c.attached {
		switch driver := c.driver(id); {
		case driver.mayBeGone():
		case driver.believed != driver.owned:
			c.fail(0, noEntry, "driver %d owned %d requests, but by what it was told it owned %d", id, driver.owned, driver.believed)
		case driver.tickOwed:
			c.fail(0, driver.tickOwedEntry, "driver %d got no tick when another driver's command ended", id)
		}
	}
	for i := 0; c.untold > 0 && i < len(c.pending); i++ {
		if r := c.pending[i]; r.untold && r.settledEntry == noEntry && !c.isAbandoned(r) && !c.driver(r.owner).mayBeGone() {
			c.fail(r.id, r.commandEntry, "driver %d was not told that a command of request %d had ended", r.owner, r.id)
		}
	}
}

func (c *progressCheck) requireTicks() {
	for _, id := range c.attached {
		if driver := c.driver(id); driver.owned > 0 && !driver.mayBeGone() && c.watch(driver.tickedAt, c.setup.TickInterval) {
			c.fail(0, noEntry, "driver %d went %v without a tick, but the interval is %v", id, c.now-driver.tickedAt, c.setup.TickInterval)
		}
	}
}
