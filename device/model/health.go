package model

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	healthLog      = 0x02
	healthLogBytes = 512
	// dataUnitBytes is what the health log counts data in, rounding up.
	dataUnitBytes = 1000 * 512
)

// usage is the counters of the health log.
type usage struct{ reads, writes traffic }

type traffic struct{ commands, bytes uint64 }

func (t *traffic) add(s span) {
	t.commands++
	t.bytes += uint64(s.end - s.start)
}

func (t traffic) dataUnits() uint64 { return (t.bytes + dataUnitBytes - 1) / dataUnitBytes }

// getLogPage serves the health log, from its start, up to a page at once.
func (c *Controller) getLogPage(command *nvme.Command) nvme.Status {
	dwords := uint64(command.Dword(11)&0xffff<<16|command.Dword(10)>>16) + 1
	switch {
	case uint8(command.Dword(10)) != healthLog:
		return nvme.StatusInvalidLogPage
	case dwords > nvme.PageBytes/4 || command.Qword(12) != 0:
		return nvme.StatusInvalidField
	}
	data := c.scratch[:max(4*dwords, healthLogBytes)]
	clear(data)
	binary.LittleEndian.PutUint64(data[32:], c.usage.reads.dataUnits())
	binary.LittleEndian.PutUint64(data[48:], c.usage.writes.dataUnits())
	binary.LittleEndian.PutUint64(data[64:], c.usage.reads.commands)
	binary.LittleEndian.PutUint64(data[80:], c.usage.writes.commands)
	return c.send(command, data[:4*dwords])
}
