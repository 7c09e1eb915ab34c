package blockdev

import (
	"math/bits"

	"github.com/doorbell/doorbell/device"
)

const (
	// maxPieceBytes bounds the data of one piece, and maxBufferBytes that of all pieces together.
	maxPieceBytes  = 1 << 20
	maxBufferBytes = 64 << 20
)

// buffers is the memory that the device can reach. Data is copied through it, so that the device is
// never lent a client's own pages, which it could keep after a failed reset.
type buffers struct {
	// spare[n] holds buffers of 2^n pages.
	spare                 [9][][]byte
	usedBytes, spareBytes int
	// withheld keeps the garbage collector from reusing what the device may still write to.
	withheld [][]byte
}

func sizeClass(sizeBytes int) int { return bits.Len(uint(sizeBytes-1) / device.PageBytes) }

func (b *buffers) hasRoom() bool { return b.usedBytes+maxPieceBytes <= maxBufferBytes }

// take returns whole pages that hold at least so many bytes, with any contents.
func (b *buffers) take(sizeBytes int) (buffer []byte) {
	class := sizeClass(sizeBytes)
	if last := len(b.spare[class]) - 1; last >= 0 {
		buffer, b.spare[class][last] = b.spare[class][last], nil
		b.spare[class] = b.spare[class][:last]
		b.spareBytes -= len(buffer)
	} else {
		buffer = device.NewPages(1 << class)
	}
	b.usedBytes += len(buffer)
	return buffer
}

func (b *buffers) give(buffer []byte) {
	b.usedBytes -= len(buffer)
	if b.spareBytes+len(buffer) > maxBufferBytes {
		// The sizes in demand have changed.
		b.spare, b.spareBytes = [len(b.spare)][][]byte{}, 0
	}
	class := sizeClass(len(buffer))
	b.spare[class], b.spareBytes = append(b.spare[class], buffer), b.spareBytes+len(buffer)
}

func (b *buffers) withhold(buffer []byte) {
	b.usedBytes -= len(buffer)
	b.withheld = append(b.withheld, buffer)
}
