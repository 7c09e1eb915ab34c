package powercut

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// history says what earlier cycles had left in their regions when this one began. It lies on the drive,
// so that it passes from one cycle to the next even if each is a new process on a rebooted machine.
//
// It lists what was read there, and not what the earlier records promise. So a cycle is not blamed
// for an earlier one's losses, nor for what other tests have written to the window since.
type history struct {
	// Checksum covers the rest.
	Checksum uint32
	Format   [16]byte
	// Fingerprint is that of the drive and the window, which decide the layout.
	Fingerprint uint32
	// Current is the region of the cycle that wrote this.
	Current uint32
	Regions [regions]struct {
		// Execution is zero for a region that is not in use.
		Execution uint64
		// Holds has the write in each part that [layout.dependable] yields, or notKept.
		Holds [2 * regionCells]writeNumber
	}
}

const notKept writeNumber = math.MaxUint32

var historyFormat = [16]byte([]byte("doorbell-past 1\n"))

func (h *history) checksum() uint32 {
	encoded, _ := binary.Append(nil, binary.LittleEndian, h) // the type has a fixed size
	return crc32.ChecksumIEEE(encoded[crc32.Size:])
}

func (h *history) write(disk *direct.Disk, place fence.Window) error {
	h.Checksum = h.checksum()
	data := make([]byte, int(place.Blocks)*disk.Geometry().BlockBytes)
	if _, err := binary.Encode(data, binary.LittleEndian, h); err != nil {
		return err
	}
	return disk.Write(place.First, data)
}

// readHistory returns nil if the blocks hold no history with that fingerprint.
func readHistory(disk *direct.Disk, place fence.Window, fingerprint uint32) (*history, error) {
	data, h := make([]byte, int(place.Blocks)*disk.Geometry().BlockBytes), new(history)
	if err := disk.Read(place.First, data); err != nil {
		return nil, err
	}
	_, err := binary.Decode(data, binary.LittleEndian, h)
	if err != nil || h.Format != historyFormat || h.Checksum != h.checksum() || h.Fingerprint != fingerprint || h.Current >= regions {
		return nil, err
	}
	return h, nil
}

// resume carries on the history that is on the drive, if there is one.
func (h *history) resume(disk *direct.Disk, l *layout) error {
	found, err := readHistory(disk, l.history, h.Fingerprint)
	if isMediaError(err) {
		return nil // writing the blocks mends them
	} else if found == nil {
		return err
	}
	*h = *found
	return h.advance(disk, l)
}

// advance moves on to the next region, and notes what the others hold now.
func (h *history) advance(disk *direct.Disk, l *layout) error {
	h.Current = (h.Current + 1) % regions
	reader := blockReader{disk: disk}
	for region := range h.Regions {
		earlier := &h.Regions[region]
		if region == int(h.Current) || earlier.Execution == 0 {
			continue
		}
		for part, blocks := range l.dependable(region) {
			contents, err := reader.read(blocks)
			if err != nil {
				return err
			}
			earlier.Holds[part] = contents[0].number
			for i, c := range contents {
				if !c.isOf(earlier.Execution, blocks.First+nvme.LBA(i)) || c.number != contents[0].number {
					earlier.Holds[part] = notKept
				}
			}
		}
	}
	return nil
}
