package model

import "bytes"

// A block that a test writes is mostly one short pattern, over and over. A write that has only
// such blocks keeps only their patterns, which spares a simulated run most of its memory.

const patternBytes = 32

// takeWrite makes a write of the resolved memory.
func (c *Controller) takeWrite(dataBytes int) (writeID, *write) {
	pool := &c.media.pool
	id, w := pool.take(patterns, dataBytes)
	if !c.gatherPatterns(w.data) {
		pool.release(id)
		id, w = pool.take(hostData, dataBytes)
		c.gather(w.data)
	}
	return id, w
}

// gatherPatterns copies out the pattern of each block of the resolved memory, and reports whether all have one.
func (c *Controller) gatherPatterns(into []byte) bool {
	blockBytes := c.config.BlockBytes
	joined := c.scratch[:0] // for a block that lies in two segments
	for _, segment := range c.segments {
		for len(segment) > 0 {
			block := segment[:min(len(segment), blockBytes-len(joined))]
			if segment = segment[len(block):]; len(block) < blockBytes {
				if joined = append(joined, block...); len(joined) < blockBytes {
					continue
				}
				block, joined = joined, joined[:0]
			}
			if !bytes.Equal(block[patternBytes:], block[:blockBytes-patternBytes]) {
				return false
			}
			into = into[copy(into, block[:patternBytes]):]
		}
	}
	return true
}

// repeat fills memory with a pattern over and over, beginning at one of its bytes.
func repeat(into, pattern []byte, first int) {
	filled := copy(into, pattern[first:])
	filled += copy(into[filled:], pattern[:first])
	for filled < len(into) {
		filled += copy(into[filled:], into[:filled])
	}
}
