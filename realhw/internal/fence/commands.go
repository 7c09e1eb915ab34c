package fence

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

const (
	all            = ^uint32(0)
	opcodeAndID    = 0xffff00ff
	countAndFUA    = 0xffff | nvme.FUABit
	rangeCountBits = nvme.MaxRanges - 1
)

// knownBits are the bits that may be set in each dword of the five allowed commands.
var knownBits = map[nvme.Opcode][16]uint32{
	nvme.OpFlush:             {opcodeAndID, all},
	nvme.OpRead:              {opcodeAndID, all, 6: all, all, all, all, all, all, countAndFUA},
	nvme.OpWrite:             {opcodeAndID, all, 6: all, all, all, all, all, all, countAndFUA},
	nvme.OpWriteZeroes:       {opcodeAndID, all, 10: all, all, countAndFUA},
	nvme.OpDatasetManagement: {opcodeAndID, all, 6: all, all, 10: rangeCountBits, nvme.DeallocateBit},
}

var optional = map[nvme.Opcode]nvme.OptionalCommands{
	nvme.OpWriteZeroes: nvme.HasWriteZeroes, nvme.OpDatasetManagement: nvme.HasDatasetManagement,
}

// admit checks an I/O command.
func (f *Fence) admit(c *nvme.Command) error {
	known, allowed := knownBits[c.Opcode()]
	if !allowed {
		return fmt.Errorf("opcode %#02x is not read, write, flush, write-zeroes or discard", uint8(c.Opcode()))
	}
	if f.Policy.Lacks&optional[c.Opcode()] != 0 {
		return fmt.Errorf("the drive must not be sent a %v", c.Opcode())
	}
	for i, mask := range known {
		if unknown := c.Dword(i) &^ mask; unknown != 0 {
			return fmt.Errorf("a %v has the unknown bits %#x in dword %d", c.Opcode(), unknown, i)
		}
	}
	if f.Policy.Namespace == 0 || c.Namespace() != f.Policy.Namespace {
		return fmt.Errorf("a %v is for namespace %d", c.Opcode(), c.Namespace())
	}

	switch c.Opcode() {
	case nvme.OpFlush:
		return nil
	case nvme.OpDatasetManagement:
		return f.admitRanges(c)
	case nvme.OpRead:
		return errors.Join(within(f.Policy.Readable, c, c.LBA(), c.Blocks()), f.walkPRPs(c, f.admitData))
	}
	err := within(f.Policy.Writable, c, c.LBA(), c.Blocks())
	if err == nil && c.Opcode() == nvme.OpWrite {
		err = f.walkPRPs(c, f.admitData)
	}
	if err == nil {
		err = f.meter.spend(uint64(c.Blocks()) * uint64(f.Policy.BlockBytes))
	}
	return err
}

func within(w Window, c *nvme.Command, lba nvme.LBA, blocks nvme.Blocks) error {
	if !w.Holds(lba, blocks) {
		return fmt.Errorf("a %v of %d blocks at LBA %d leaves the window of %d at %d", c.Opcode(), blocks, lba, w.Blocks, w.First)
	}
	return nil
}

func (m *Meter) spend(bytes uint64) error {
	if m.CapBytes != 0 && bytes > m.CapBytes-m.WrittenBytes {
		return errCap
	}
	m.WrittenBytes += bytes
	return nil
}

func (f *Fence) admitRanges(c *nvme.Command) error {
	list, err := f.list(c.PRP1(), c.Ranges()*nvme.RangeBytes)
	for i := 0; err == nil && i < c.Ranges(); i++ {
		entry := nvme.RangeAt(list, i)
		if err = within(f.Policy.Writable, c, entry.LBA, entry.Blocks); entry.Attributes != 0 {
			err = fmt.Errorf("a discard's range has the attributes %#x", entry.Attributes)
		}
	}
	return err
}

// admitAdmin allows what brings a controller up and reads its logs. Format,
// Sanitize, firmware and namespace management are not among that.
func (f *Fence) admitAdmin(c *nvme.Command) error {
	if c.Dword(0)&^opcodeAndID != 0 || c.PRP2() != 0 {
		return errors.New("an admin command has unknown bits or a second page")
	}
	switch c.Opcode() {
	case nvme.AdminIdentify, nvme.AdminGetLogPage:
		return f.admitData(c.PRP1())
	case nvme.AdminSetFeatures:
		if c.Dword(10) == nvme.FeatureQueues {
			return nil
		}
	case nvme.AdminGetFeatures:
		if c.PRP1() == 0 {
			return nil
		}
	case nvme.AdminDeleteSQ, nvme.AdminDeleteCQ:
		return nil
	case nvme.AdminCreateSQ:
		return admitQueue(c, &f.commands)
	case nvme.AdminCreateCQ:
		return admitQueue(c, &f.completions)
	}
	return fmt.Errorf("the admin command %#02x (%#x) is not one that Doorbell uses", uint8(c.Opcode()), c.Dword(10))
}

// admitQueue allows each queue once between resets, since the fence cannot see a creation fail.
func admitQueue(c *nvme.Command, queue *buswatch.Queue) error {
	created, isIOQueue := buswatch.CreatedBy(c)
	if !isIOQueue || c.Dword(11)&nvme.QueueContiguous == 0 || queue.Entries != 0 {
		return errors.New("only one contiguous I/O queue pair may be created")
	}
	*queue = created
	return nil
}
