package powercut

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// powerWatch looks for a loss of power in the registers, as they are read.
type powerWatch struct {
	*fence.Fence
	enabled bool
	// sign describes the first sign that was seen.
	sign string
}

func (w *powerWatch) WriteRegister(register device.Register, value uint32) {
	if register == nvme.RegCC {
		w.enabled = value&nvme.CCEnable != 0
	}
	w.Fence.WriteRegister(register, value)
}

func (w *powerWatch) ReadRegister(register device.Register) uint32 {
	value := w.Fence.ReadRegister(register)
	switch {
	case w.sign != "" || register != nvme.RegCC && register != nvme.RegCSTS:
	case value == ^uint32(0):
		w.sign = "its registers read as all ones"
	// A controller that only has its registers turned off may read as zeros, but then its version does too.
	case register == nvme.RegCC && w.enabled && value&nvme.CCEnable == 0 && w.Fence.ReadRegister(nvme.RegVS) != 0:
		w.sign = "its registers were back at their power-on values"
	}
	return value
}

// healthNote is the drive's health before a cut. The write phase flushes it to the last block
// of the test area, where the verify phase finds it even after this machine has been down.
type healthNote struct {
	Format                                    [16]byte
	Execution                                 uint64
	PowerCycles, UnsafeShutdowns, MediaErrors uint64
	CriticalWarning                           uint8
}

var healthNoteFormat = [16]byte([]byte("doorbell-cut 1\n\x00"))

func healthNoteLBA(d *drive.Drive) nvme.LBA { return d.TestArea.End() - 1 }

func writeHealthNote(d *drive.Drive, disk *direct.Disk, execution uint64) error {
	h, err := drive.ReadHealth(disk)
	if err != nil {
		return fmt.Errorf("reading the health log before the cut: %w", err)
	}
	block := make([]byte, d.Geometry.BlockBytes)
	_, err = binary.Encode(block, binary.LittleEndian, healthNote{healthNoteFormat, execution, h.PowerCycles, h.UnsafeShutdowns, h.MediaErrors, h.CriticalWarning})
	return errors.Join(err, disk.Write(healthNoteLBA(d), block))
}

// readHealthNote returns nil if the block holds no note of that write phase. An earlier release wrote none.
func readHealthNote(d *drive.Drive, disk *direct.Disk, execution uint64) (*drive.Health, error) {
	block := make([]byte, d.Geometry.BlockBytes)
	if err := disk.Read(healthNoteLBA(d), block); err != nil {
		return nil, err
	}
	var note healthNote
	if _, err := binary.Decode(block, binary.LittleEndian, &note); err != nil || note.Format != healthNoteFormat || note.Execution != execution {
		return nil, err
	}
	return &drive.Health{PowerCycles: note.PowerCycles, UnsafeShutdowns: note.UnsafeShutdowns, MediaErrors: note.MediaErrors, CriticalWarning: note.CriticalWarning}, nil
}

// Signs is what may show that the drive lost power. Each field is zero if it is not known.
type Signs struct {
	// Registers describes what [Write] saw in the registers.
	Registers string
	// KilledByRig says that the rig killed QEMU, and dropped the write cache under its drive.
	KilledByRig bool

	before, after *drive.Health
}

// evidence describes the strongest sign, or returns the empty string.
func (s Signs) evidence(lostUnflushedWrites bool) string {
	hasCounters := s.before != nil && s.after != nil
	// A drive that has counted before is trusted to count again.
	countsCycles, countsUnsafe := hasCounters && s.before.PowerCycles > 0, hasCounters && s.before.UnsafeShutdowns > 0
	wasCycled := hasCounters && s.after.PowerCycles > s.before.PowerCycles
	switch {
	case hasCounters && s.after.UnsafeShutdowns > s.before.UnsafeShutdowns:
		return fmt.Sprintf("its count of unsafe shutdowns rose from %d to %d", s.before.UnsafeShutdowns, s.after.UnsafeShutdowns)
	// A cycle that was not unsafe may have been an orderly reboot.
	case wasCycled && (!countsUnsafe || s.Registers != ""):
		return fmt.Sprintf("its count of power cycles rose from %d to %d", s.before.PowerCycles, s.after.PowerCycles)
	// A drive can also lose data with its power on.
	case lostUnflushedWrites && (!countsCycles || wasCycled || s.Registers != ""):
		return "writes that it had not flushed are gone"
	case s.KilledByRig:
		return "the rig killed QEMU, and dropped the cache under its drive"
	case countsCycles:
		// The drive counts power cycles, and did not count this. It only lost its link, or was reset.
		return ""
	}
	return s.Registers
}
