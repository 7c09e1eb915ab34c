package powercut

import (
	"fmt"
	"hash/crc32"

	"github.com/doorbell/doorbell/realhw/internal/drive"
)

// recordVersion covers the meaning of the request ids, the [layout] and the [stamp].
const recordVersion = 2

// header is what a record says of itself, in the id of its first request:
//
//	bits 63-32  execution
//	bit  31     set
//	bits 30-27  version
//	bits 26-24  region
//	bits 23-0   fingerprint
//
// In version 1 the bottom halves of the ids just count up from a fingerprint of 31 bits.
type header struct {
	execution       uint64
	version, region int
	fingerprint     uint32
}

const (
	hasVersion                = 1 << 31
	versionShift, regionShift = 27, 24
	fingerprintMask           = 1<<regionShift - 1

	// firstFormatDepth is the depth of version 1, whose first requests may have been sent in any order.
	firstFormatDepth = 8
	// onlyWrite stands for the number of each write of version 1, which wrote no block twice.
	onlyWrite writeNumber = 1
)

func (h header) requestID() uint64 {
	return h.execution | hasVersion | uint64(h.version)<<versionShift | uint64(h.region)<<regionShift | uint64(h.fingerprint)
}

func parseHeader(id uint64) header {
	low := uint32(id)
	if low < hasVersion+firstFormatDepth {
		return header{execution: executionOf(id), version: 1, fingerprint: low}
	}
	return header{executionOf(id), int(low >> versionShift & 0xf), int(low >> regionShift & 7), low & fingerprintMask}
}

// fingerprint is a checksum of the drive, the namespace, the window, and all else that decides the layout.
func fingerprint(d *drive.Drive) uint32 {
	g := d.Promised()
	return crc32.ChecksumIEEE(fmt.Appendf(describePlace(d), " %d %d %d", g.BlockBytes, g.AtomicBlocks, g.MaxTransfer)) & fingerprintMask
}

func describePlace(d *drive.Drive) []byte {
	return fmt.Appendf(nil, "%q %d %d %d", d.Geometry.Serial, d.Geometry.Namespace, d.Window.First, d.Window.Blocks)
}

// IsOf reports whether the record was made on this drive, namespace and window.
func (r *Record) IsOf(d *drive.Drive) bool {
	if r.header.version == 1 {
		return r.header.fingerprint-crc32.ChecksumIEEE(describePlace(d))>>1 <= firstFormatDepth
	}
	return r.header.fingerprint == fingerprint(d)
}
