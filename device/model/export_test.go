package model

// Compact compacts the media now. Otherwise that happens only after megabytes of writes.
func (c *Controller) Compact() { c.media.compact() }
