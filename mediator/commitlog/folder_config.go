package commitlog

import (
	"cmp"
	"fmt"
)

// DefaultMaxBytes is the cap of a Folder whose FolderConfig states none.
const DefaultMaxBytes = 256 << 20

// mediatorOpenIntents is the most commands that a mediator has in the device.
const mediatorOpenIntents = 64

// FolderConfig is the settings of a Folder. The zero value is ready for use. They may change between runs.
type FolderConfig struct {
	Policy SyncPolicy
	// MaxBytes caps the sum of the segments' sizes. The oldest are deleted to keep it.
	MaxBytes int64
	// SegmentBytes is the room for records in a segment, which is enlarged for one record that
	// would not fit. The default is a 32nd of MaxBytes, but from 1 to 16 MiB.
	SegmentBytes int64
}

func (c FolderConfig) withDefaults() FolderConfig {
	c.MaxBytes = cmp.Or(c.MaxBytes, DefaultMaxBytes)
	c.SegmentBytes = cmp.Or(c.SegmentBytes, min(max(c.MaxBytes/32, 1<<20), 16<<20))
	return c
}

// check wants room for two of the largest segments, since the old one stays until the new one is durable.
func (c FolderConfig) check() error {
	const maxSegmentBytes = 1 << 40
	c = c.withDefaults()
	if c.SegmentBytes < 0 || c.SegmentBytes > maxSegmentBytes {
		return fmt.Errorf("a segment size of %d bytes is not between 1 and %d", c.SegmentBytes, int64(maxSegmentBytes))
	}
	const checkpointBytes = headerBytes + maxMarkFrameBytes + mediatorOpenIntents*maxFrameBytes
	if least := 2 * (int64(checkpointBytes) + max(c.SegmentBytes, int64(maxFrameBytes))); c.MaxBytes < least {
		return fmt.Errorf("a cap of %d bytes is too small: the minimum is %d", c.MaxBytes, least)
	}
	return nil
}
