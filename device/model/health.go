package model

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	errorLog       = 0x01
	healthLog      = 0x02
	healthLogBytes = 512
	// dataUnitBytes is what the health log counts data in, rounding up.
	dataUnitBytes = 1000 * 512
)

// usage is the counters of the health log.
type usage struct {
	reads, writes                traffic
	powerCycles, unsafeShutdowns uint64
}

type traffic struct{ commands, bytes uint64 }

func (t *traffic) add(s span) {
	t.commands++
	t.bytes += uint64(s.end - s.start)
}

func (t traffic) dataUnits() uint64 { return (t.bytes + dataUnitBytes - 1) / dataUnitBytes }

// getLogPage serves the health log and an empty error log, from their start, up to a page at once.
func (c *Controller) getLogPage(command *nvme.Command) nvme.Status {
	dwords := uint64(command.Dword(11)&0xffff<<16|command.Dword(10)>>16) + 1
	log := uint8(command.Dword(10))
	switch {
	case log != healthLog && log != errorLog:
		return nvme.StatusInvalidLogPage
	case dwords > nvme.PageBytes/4 || command.Qword(12) != 0:
		return nvme.StatusInvalidField
	}
	data := c.scratch[:max(4*dwords, healthLogBytes)]
	if clear(data); log == healthLog {
		c.usage.describe(data)
	}
	return c.send(command, data[:4*dwords])
}

func (u *usage) describe(log []byte) {
	binary.LittleEndian.PutUint64(log[32:], u.reads.dataUnits())
	binary.LittleEndian.PutUint64(log[48:], u.writes.dataUnits())
	binary.LittleEndian.PutUint64(log[64:], u.reads.commands)
	binary.LittleEndian.PutUint64(log[80:], u.writes.commands)
	binary.LittleEndian.PutUint64(log[112:], u.powerCycles)
	binary.LittleEndian.PutUint64(log[144:], u.unsafeShutdowns)
}
