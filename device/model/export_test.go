package model

// Compact compacts the media and merges its extents now. Otherwise that happens only after many writes.
func (c *Controller) Compact() {
	c.media.compact()
	c.media.mergeExtents()
}
