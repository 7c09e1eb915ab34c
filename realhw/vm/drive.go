package vm

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	maxDrives = 8
	// firstSlot is the first drive's place on the root bus, where each slot is an
	// IOMMU group of its own. Second ports have the maxDrives slots before it.
	firstSlot = 0x10
)

// BDF returns the PCI address in the guest of Config.Drives[index].
func BDF(index int) string { return fmt.Sprintf("0000:00:%02x.0", firstSlot+index) }

// SecondPortBDF returns the address of that drive's [Drive.SecondPort].
func SecondPortBDF(index int) string { return BDF(index - maxDrives) }

// Drive is an NVMe controller and its namespace. It needs Image or Socket.
type Drive struct {
	// Image is a regular file. If it is missing, it is made, sparse, from Blocks.
	Image string
	// Blocks may be 0 for an image that exists, and must otherwise match it.
	Blocks nvme.Blocks
	// Socket is the Unix socket of an NBD server.
	Socket string
	// Serial is up to 20 printable ASCII characters. "" means "rig0", "rig1" and so on.
	Serial string
	// BlockBytes is 512 or 4096. 0 means 512.
	BlockBytes int
	// TransferPages (MDTS) is a power of two from 2 to 1,024. 0 means 128. At 1,024
	// QEMU fails the longest transfer that it advertises, if that starts inside a page.
	TransferPages int
	// Namespace 0 means 1. QEMU's trace does not name a command's controller,
	// so give each drive its own to tell them apart.
	Namespace nvme.Namespace
	// MetadataBytes and Protection (type 1 to 3, with 8 or more bytes of
	// metadata) make a format that Doorbell refuses.
	MetadataBytes, Protection int
	// Volatile keeps writes out of Image until they are flushed, so that a cut
	// loses them. They also reach it when 4,096 writes or 64 MiB have gathered,
	// and when the guest finishes. Otherwise a cut loses nothing that completed.
	Volatile bool
	Errors   []InjectedError
	// CriticalWarning is that field of the health log, from the start.
	CriticalWarning uint8
	// Zoned makes a zoned namespace, with zones of 1 MiB. Doorbell refuses it.
	Zoned bool
	// SecondPort adds a controller at [SecondPortBDF], which has the same serial
	// number and subsystem, and shares every namespace.
	SecondPort bool
	// ControllerOptions and NamespaceOptions are further properties of QEMU's nvme and nvme-ns
	// devices, each as name=value. They cannot change what identifies the drive or its format.
	ControllerOptions, NamespaceOptions []string
	// MoreNamespaces are attached too. Each needs a Namespace of its own, and
	// its fields that describe a controller are ignored.
	MoreNamespaces []Drive
}

// ports returns the slots of the drive's controllers.
func (d Drive) ports(index int) []int {
	if d.SecondPort {
		return []int{firstSlot + index, firstSlot + index - maxDrives}
	}
	return []int{firstSlot + index}
}

// InjectedError makes commands fail, through QEMU's blkdebug.
type InjectedError struct {
	// Opcode is read, write or flush. QEMU completes a flush that has nothing
	// to write without asking blkdebug, and makes one of its own at a shutdown.
	Opcode nvme.Opcode
	// LBA, if not nil, limits the error to reads and writes that touch that block.
	LBA *nvme.LBA
	// After lets this many commands with the opcode succeed first, up to 256. Only one
	// of a drive's errors can have it.
	After int
	// Once fails only one command.
	Once bool
}
