package model

import (
	"encoding/binary"
	"math/bits"

	"github.com/doorbell/doorbell/device/nvme"
)

func (c *Controller) identify(command *nvme.Command) nvme.Status {
	data := c.scratch[:nvme.IdentifyBytes]
	clear(data)
	switch uint8(command.Dword(10)) {
	case cnsController:
		c.describeController(data)
	case cnsNamespace:
		if command.Namespace() != c.config.Namespace {
			return nvme.StatusInvalidNamespace
		}
		c.describeNamespace(data)
	case cnsActiveNamespaces:
		if command.Namespace() < c.config.Namespace {
			binary.LittleEndian.PutUint32(data, uint32(c.config.Namespace))
		}
	case cnsLimits:
		data[1] = log2(max(c.config.MaxZeroesPages, 1))                      // WZSL
		binary.LittleEndian.PutUint64(data[8:], uint64(c.config.MaxDiscard)) // DMSL
	default:
		return nvme.StatusInvalidField
	}
	return c.send(command, data)
}

func (c *Controller) describeController(data []byte) {
	const broadcastFlush = 3 << 1
	le := binary.LittleEndian
	putText(data[4:24], "MODEL-0001")                             // SN
	putText(data[24:64], "Doorbell model")                        // MN
	putText(data[64:72], "1")                                     // FR
	data[77] = log2(c.config.MaxTransferPages)                    // MDTS
	le.PutUint32(data[80:], version)                              // VER
	data[512], data[513] = 0x66, 0x44                             // SQES, CQES
	le.PutUint32(data[516:], uint32(c.config.Namespace))          // NN
	le.PutUint16(data[520:], optionalCommands)                    // ONCS
	data[525] = broadcastFlush | byte(flag(!c.config.NoCache, 1)) // VWC
	le.PutUint16(data[526:], 0xffff)                              // AWUN: commands execute one at a time
	le.PutUint16(data[528:], uint16(c.config.AtomicBlocks-1))     // AWUPF
	data[534] = 1                                                 // Copy takes format 0
}

func (c *Controller) describeNamespace(data []byte) {
	le := binary.LittleEndian
	le.PutUint64(data[0:], uint64(c.config.Capacity))       // NSZE
	le.PutUint64(data[8:], uint64(c.config.Capacity))       // NCAP
	le.PutUint64(data[16:], uint64(c.config.Capacity))      // NUSE
	data[33] = dlfeat[c.config.Deallocated]                 // DLFEAT
	le.PutUint16(data[74:], uint16(c.config.maxTransfer())) // MSSRL
	le.PutUint32(data[76:], uint32(c.config.maxTransfer())) // MCL
	data[80] = 0xff                                         // MSRC
	data[130] = log2(c.config.BlockBytes)                   // LBADS of format 0
}

func putText(field []byte, text string) {
	for i := copy(field, text); i < len(field); i++ {
		field[i] = ' '
	}
}

func log2(powerOfTwo int) byte { return byte(bits.TrailingZeros(uint(powerOfTwo))) }
