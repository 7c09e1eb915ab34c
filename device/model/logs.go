package model

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	supportedLogs, errorLog, healthLog, firmwareLog = 0x00, 0x01, 0x02, 0x03
	changedNamespacesLog, effectsLog, featuresLog   = 0x04, 0x05, 0x12
)

// logBytes has the size of each log, and 0 for one that the model lacks.
var logBytes = [...]uint64{
	supportedLogs: 1024, errorLog: errorEntries * errorEntryBytes, healthLog: 512, firmwareLog: 512,
	changedNamespacesLog: 4096, effectsLog: 4096, featuresLog: 1024,
}

// getLogPage gives zeros past the end of a log, where NVMe leaves the data undefined.
func (c *Controller) getLogPage(command *nvme.Command) nvme.Status {
	const retainEvent, offsetIsIndex = 1 << 15, 1 << 23
	id, offsetBytes := uint8(command.Dword(10)), command.Qword(12)
	lengthBytes := 4 * (uint64(command.Dword(11)&0xffff<<16|command.Dword(10)>>16) + 1)
	switch namespace := command.Namespace(); {
	case int(id) >= len(logBytes) || logBytes[id] == 0:
		return nvme.StatusInvalidLogPage
	case lengthBytes > uint64(c.config.MaxTransferPages)*nvme.PageBytes,
		offsetBytes%4 != 0 || offsetBytes > logBytes[id] || command.Dword(14)&offsetIsIndex != 0:
		return nvme.StatusInvalidField
	case id == healthLog && namespace != 0 && namespace != nvme.AllNamespaces && namespace != c.config.Namespace:
		return nvme.StatusInvalidNamespace
	}
	log := make([]byte, max(logBytes[id], offsetBytes+lengthBytes))
	c.describeLog(id, log[:logBytes[id]])
	status := c.send(command, log[offsetBytes:][:lengthBytes])
	if status == nvme.StatusSuccess && command.Dword(10)&retainEvent == 0 && (id == errorLog || id == healthLog) {
		c.events.clear(int(flag(id == healthLog, healthEvents)))
	}
	return status
}

// describeLog leaves the list of changed namespaces empty, since the one namespace never changes.
func (c *Controller) describeLog(id uint8, log []byte) {
	const supported, changesBlocks = 1, 2
	put := func(index int, value uint32) { binary.LittleEndian.PutUint32(log[4*index:], value) }
	switch id {
	case supportedLogs:
		for id, size := range logBytes {
			put(id, flag(size != 0, supported))
		}
	case errorLog:
		c.usage.describeErrors(log)
	case healthLog:
		c.describeHealth(log)
	case firmwareLog:
		log[0] = 1 // the active slot
		putText(log[8:16], firmware)
	case effectsLog:
		for _, opcode := range adminOpcodes {
			put(opcode, supported)
		}
		for opcode := range nvme.OpCopy + 1 {
			put(256+int(opcode), flag(c.offers(opcode), supported|flag(changesMedia(opcode), changesBlocks)))
		}
	case featuresLog:
		const ofNamespace, ofController = 1 << 20, 1 << 21
		for id := range uint8(featureEvents + 1) {
			isOfNamespace := id == featureErrorRecovery
			put(int(id), flag(c.hasFeature(id), supported|flag(isOfNamespace, ofNamespace)|flag(!isOfNamespace, ofController)))
		}
	}
}
