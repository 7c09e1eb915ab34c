package fence

import (
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// walkPRPs visits a transfer's pages as the device will.
func (f *Fence) walkPRPs(c *nvme.Command, visit func(nvme.IOVA) error) error {
	left := nvme.PagesTouched(c.PRP1().OffsetBytes(), int(c.Blocks())*f.Policy.BlockBytes) - 1
	if err := visit(c.PRP1()); err != nil || left == 0 {
		return err
	}
	if left == 1 {
		return visitLaterPage(c.PRP2(), visit)
	}
	for next := c.PRP2(); left > 0; {
		room := (nvme.PageBytes - next.OffsetBytes()) / nvme.PRPBytes
		list, err := f.list(next, min(left, room)*nvme.PRPBytes)
		if err != nil {
			return err
		}
		named := min(left, room)
		if left > room {
			// Only the first list may start inside a page, or a chain could name no page for ever.
			if named, next = room-1, nvme.PRPAt(list, room-1); next.OffsetBytes() != 0 {
				return fmt.Errorf("a PRP list chains to the middle of a page, %#x", next)
			}
		}
		for i := range named {
			if err := visitLaterPage(nvme.PRPAt(list, i), visit); err != nil {
				return err
			}
		}
		left -= named
	}
	return nil
}

// visitLaterPage demands alignment, since a device that does not would run into the next page.
func visitLaterPage(address nvme.IOVA, visit func(nvme.IOVA) error) error {
	if address.OffsetBytes() != 0 {
		return fmt.Errorf("a PRP after the first has an offset, %#x", address)
	}
	return visit(address)
}

// admitData keeps data out of the queues, where it could become commands that nobody checked.
func (f *Fence) admitData(address nvme.IOVA) error {
	mapping := f.bus.Mappings.Find(device.IOVA(address))
	if mapping == nil {
		return fmt.Errorf("a PRP names unmapped memory, %#x", address)
	}
	for _, queue := range [...]device.IOVA{
		f.bus.AdminCommands.Address, f.bus.AdminCompletions.Address, f.commands.Address, f.completions.Address, f.protected.Address,
	} {
		if f.bus.Mappings.Find(queue) == mapping {
			return fmt.Errorf("a PRP names queue memory, %#x", address)
		}
	}
	return nil
}

// list returns a PRP list or discard ranges, which the device must be unable to change once checked.
func (f *Fence) list(address nvme.IOVA, lengthBytes int) ([]byte, error) {
	if err := f.admitData(address); err != nil {
		return nil, err
	}
	if address%nvme.PRPBytes != 0 || address.OffsetBytes()+lengthBytes > nvme.PageBytes || !f.isReadOnly(device.IOVA(address)) {
		return nil, fmt.Errorf("the list at %#x is not aligned within one page that the device can only read", address)
	}
	return f.bus.Mappings.Bytes(device.IOVA(address), lengthBytes), nil
}

func (f *Fence) isReadOnly(address device.IOVA) bool {
	mapping := f.bus.Mappings.Find(address)
	return mapping != nil && mapping.Access == device.Read
}
