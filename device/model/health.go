package model

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	// dataUnitBytes is what the health log counts data in, rounding up.
	dataUnitBytes = 1000 * 512
	// errorEntries (ELPE+1) is the length of the error log.
	errorEntries, errorEntryBytes = 16, 64
	// noID stands in the error log for a queue, a command or a field that is not known.
	noID = 0xffff
)

// usage is the counters of the health log, and the error log. A power cut keeps it.
type usage struct {
	reads, writes                             traffic
	powerCycles, unsafeShutdowns, mediaErrors uint64
	// errors[n%errorEntries] is the n-th of errorCount, from 1.
	errors     [errorEntries]errorEntry
	errorCount uint64
}

type traffic struct{ commands, bytes uint64 }

func (t *traffic) add(s span) {
	t.commands++
	t.bytes += uint64(s.end - s.start)
}

func (t traffic) dataUnits() uint64 { return (t.bytes + dataUnitBytes - 1) / dataUnitBytes }

type errorEntry struct {
	queue, id, status uint16
	namespace         nvme.Namespace
	lba               nvme.LBA
}

func (u *usage) logError(entry errorEntry) {
	u.errorCount++
	u.errors[u.errorCount%errorEntries] = entry
}

func (c *Controller) logFailure(j *Job, o outcome) {
	entry := errorEntry{queue: j.Queue, id: uint16(j.Command.ID()), status: statusField(o), namespace: j.Command.Namespace()}
	if opcode := j.Command.Opcode(); j.Queue != adminQueue && opcode != nvme.OpFlush && opcode != nvme.OpDatasetManagement {
		entry.lba = j.Command.LBA()
	}
	c.usage.logError(entry)
	if o.status == nvme.StatusWriteFault || o.status == nvme.StatusUnrecoveredRead {
		c.usage.mediaErrors++
	}
}

// describeErrors puts the newest first.
func (u *usage) describeErrors(log []byte) {
	le := binary.LittleEndian
	for count := u.errorCount; count > 0 && len(log) > 0; count, log = count-1, log[errorEntryBytes:] {
		entry := u.errors[count%errorEntries]
		le.PutUint64(log[0:], count)
		le.PutUint16(log[8:], entry.queue)
		le.PutUint16(log[10:], entry.id)
		le.PutUint16(log[12:], entry.status)
		le.PutUint16(log[14:], noID)
		le.PutUint64(log[16:], uint64(entry.lba))
		le.PutUint32(log[24:], uint32(entry.namespace))
	}
}

func (c *Controller) describeHealth(log []byte) {
	const sparePercent, spareThresholdPercent = 100, 10
	le, u := binary.LittleEndian, &c.usage
	log[0] = byte(flag(c.features.isPastThreshold(), temperatureWarning))
	le.PutUint16(log[1:], roomKelvin)
	log[3], log[4] = sparePercent, spareThresholdPercent
	le.PutUint64(log[32:], u.reads.dataUnits())
	le.PutUint64(log[48:], u.writes.dataUnits())
	le.PutUint64(log[64:], u.reads.commands)
	le.PutUint64(log[80:], u.writes.commands)
	le.PutUint64(log[112:], u.powerCycles)
	le.PutUint64(log[144:], u.unsafeShutdowns)
	le.PutUint64(log[160:], u.mediaErrors)
	le.PutUint64(log[176:], u.errorCount)
}
