package realhw

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// A drive that stops answering has not shown that it lost power, and one that kept
// its power keeps every promise with ease. So a cut counts only with evidence.

// powerWatch looks for a loss of power in the registers, as they are read.
type powerWatch struct {
	*fence.Fence
	enabled bool
	// sign is the first that was seen, in words.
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

// cutNote is the drive's health before a cut. The write phase flushes it to the last block
// between the guards, where the verify phase finds it even after this machine has been down.
type cutNote struct {
	Format                                    [16]byte
	Execution                                 uint64
	PowerCycles, UnsafeShutdowns, MediaErrors uint64
	CriticalWarning                           uint8
}

var cutNoteFormat = [16]byte([]byte("doorbell-cut 1\n\x00"))

func (b *bench) cutNoteLBA() nvme.LBA { return b.field.End() - 1 }

func (b *bench) writeCutNote(execution uint64) error {
	return b.withDisk(b.field, func(disk *direct.Disk) error {
		h, err := readHealth(disk)
		if err != nil {
			return fmt.Errorf("reading the health log before the cut: %w", err)
		}
		block := make([]byte, b.geometry.BlockBytes)
		_, err = binary.Encode(block, binary.LittleEndian, cutNote{cutNoteFormat, execution, h.PowerCycles, h.UnsafeShutdowns, h.MediaErrors, h.CriticalWarning})
		return errors.Join(err, disk.Write(b.cutNoteLBA(), block), disk.Flush())
	})
}

// readCutNote returns nil if the block holds no note of that write phase. An earlier release wrote none.
func (b *bench) readCutNote(disk *direct.Disk, execution uint64) (*Health, error) {
	block := make([]byte, b.geometry.BlockBytes)
	if err := disk.Read(b.cutNoteLBA(), block); err != nil {
		return nil, ignoreMediaError(err)
	}
	var note cutNote
	if err := binary.Read(bytes.NewReader(block), binary.LittleEndian, &note); err != nil || note.Format != cutNoteFormat || note.Execution != execution {
		return nil, err
	}
	return &Health{PowerCycles: note.PowerCycles, UnsafeShutdowns: note.UnsafeShutdowns, MediaErrors: note.MediaErrors, CriticalWarning: note.CriticalWarning}, nil
}

// cutSigns is what may show that power was lost. Each part is empty if it is not known.
type cutSigns struct {
	registers     string
	before, after *Health
	killedByRig   bool
}

// evidence returns the strongest sign, or the empty string.
func (s cutSigns) evidence(c Cycle) string {
	hasCounters := s.before != nil && s.after != nil
	// A drive that has counted before is trusted to count again.
	countsCycles, countsUnsafe := hasCounters && s.before.PowerCycles > 0, hasCounters && s.before.UnsafeShutdowns > 0
	wasCycled := hasCounters && s.after.PowerCycles > s.before.PowerCycles
	switch {
	case hasCounters && s.after.UnsafeShutdowns > s.before.UnsafeShutdowns:
		return fmt.Sprintf("its count of unsafe shutdowns rose from %d to %d", s.before.UnsafeShutdowns, s.after.UnsafeShutdowns)
	// A cycle that was not unsafe may have been an orderly reboot.
	case wasCycled && (!countsUnsafe || s.registers != ""):
		return fmt.Sprintf("its count of power cycles rose from %d to %d", s.before.PowerCycles, s.after.PowerCycles)
	// A drive can also lose data with its power on.
	case c.Unpromised.Lost+c.FUA.Lost > 0 && (!countsCycles || wasCycled || s.registers != ""):
		return "writes that it had not flushed are gone"
	case s.killedByRig:
		return "the rig killed QEMU, and dropped the cache under its drive"
	case countsCycles:
		// The drive counts power cycles, and did not count this. It only lost its link, or was reset.
		return ""
	}
	return s.registers
}
