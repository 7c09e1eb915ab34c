package model

// Compact does at once what waits for megabytes of writes.
func (c *Controller) Compact() { c.media.compact() }
