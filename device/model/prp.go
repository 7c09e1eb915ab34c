package model

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// resolve walks a command's PRPs and leaves the host memory of its transfer in
// c.segments. No data moves until all of it is known to be within reach.
func (c *Controller) resolve(command *nvme.Command, lengthBytes int, access device.Access) nvme.Status {
	c.segments = c.segments[:0]
	first := command.PRP1()
	if first%4 != 0 {
		return nvme.StatusPRPOffset
	}
	if !c.addSegment(first, &lengthBytes, access) {
		return nvme.StatusTransferError
	}
	switch {
	case lengthBytes == 0:
		return nvme.StatusSuccess
	case lengthBytes <= nvme.PageBytes:
		return c.addPage(command.PRP2(), &lengthBytes, access)
	case command.PRP2()%nvme.PRPBytes != 0:
		return nvme.StatusPRPOffset
	}
	return c.walkList(command.PRP2(), lengthBytes, access)
}

// walkList ends even on a chain that loops: a chain pointer must be page
// aligned, so every list page after the first supplies data pages.
func (c *Controller) walkList(address nvme.IOVA, leftBytes int, access device.Access) nvme.Status {
	list := c.iommu.reach(address, device.Read)
	for leftBytes > 0 {
		if list == nil {
			return nvme.StatusTransferError
		}
		entry := nvme.PRPAt(list, 0)
		list = list[nvme.PRPBytes:]
		if chains := len(list) == 0 && leftBytes > nvme.PageBytes; !chains {
			if status := c.addPage(entry, &leftBytes, access); status != nvme.StatusSuccess {
				return status
			}
			continue
		}
		if entry.OffsetBytes() != 0 {
			return nvme.StatusPRPOffset
		}
		list = c.iommu.reach(entry, device.Read)
	}
	return nvme.StatusSuccess
}

func (c *Controller) addPage(address nvme.IOVA, leftBytes *int, access device.Access) nvme.Status {
	if address.OffsetBytes() != 0 {
		return nvme.StatusPRPOffset
	}
	if !c.addSegment(address, leftBytes, access) {
		return nvme.StatusTransferError
	}
	return nvme.StatusSuccess
}

func (c *Controller) addSegment(address nvme.IOVA, leftBytes *int, access device.Access) bool {
	memory := c.iommu.reach(address, access)
	memory = memory[:min(len(memory), *leftBytes)]
	c.segments = append(c.segments, memory)
	*leftBytes -= len(memory)
	return memory != nil
}

// gather copies the resolved memory into one buffer.
func (c *Controller) gather(into []byte) {
	for _, segment := range c.segments {
		into = into[copy(into, segment):]
	}
}

// receive copies a command's parameter data from the host into c.scratch.
func (c *Controller) receive(command *nvme.Command, lengthBytes int) ([]byte, nvme.Status) {
	data := c.scratch[:lengthBytes]
	status := c.resolve(command, lengthBytes, device.Read)
	if status == nvme.StatusSuccess {
		c.gather(data)
	}
	return data, status
}

// send copies data to the host.
func (c *Controller) send(command *nvme.Command, data []byte) nvme.Status {
	status := c.resolve(command, len(data), device.Write)
	if status == nvme.StatusSuccess {
		for _, segment := range c.segments {
			data = data[copy(segment, data):]
		}
	}
	return status
}
