package vm

import "github.com/doorbell/doorbell/device/nvme"

// Trace is QEMU's own account of a run, which no code in the guest can change.
type Trace struct {
	// Commands are the I/O commands, in the order that controllers fetched them.
	Commands []TracedCommand
	Faults   []DMAFault
}

// TracedCommand is an I/O command. QEMU does not show FUA or data.
type TracedCommand struct {
	// Epoch counts how often any controller had been enabled before this command.
	Epoch     int
	Namespace nvme.Namespace
	Queue     uint16
	ID        nvme.CommandID
	Opcode    nvme.Opcode
	// Extents has one entry for a read, a write or Write Zeroes, and one for
	// each range of a discard. The trace does not say whose a later range is, so
	// those of two discards that run at once may be mixed up.
	Extents []Extent
	// Status, which lacks the More and Do Not Retry bits, holds if Completed.
	Completed bool
	Status    nvme.Status
}

// Extent is a run of blocks.
type Extent struct {
	First  nvme.LBA
	Blocks nvme.Blocks
}

// DMAFault is an access that the IOMMU stopped. One command can cause many.
type DMAFault struct {
	BDF     string
	Address nvme.IOVA
	Write   bool
}
