// Package device says all that a controller is to Doorbell: registers to read
// and write, and memory to lend it for DMA. The model and real hardware both
// sit behind [Bus], so everything above it is the same code for both.
package device

// PageBytes is the size of a DMA page.
const PageBytes = 4096

// IOVA is an address as the device sees it, on its side of the IOMMU.
type IOVA uint64

// Register is a byte offset into the controller's register space.
type Register uint32

// Access is what the device may do with a mapping.
type Access uint8

const (
	// Read lets the device read the memory: write data, submission queues, lists.
	Read Access = 1 << iota
	// Write lets the device write the memory: read data, completion queues.
	Write
)

// Bus is one controller. Its user serializes all calls.
type Bus interface {
	// ReadRegister reads 32 bits. A controller that is gone reads as all ones.
	ReadRegister(Register) uint32
	// WriteRegister writes 32 bits, after all earlier writes to mapped memory.
	WriteRegister(Register, uint32)
	// Map lends memory to the device at consecutive addresses of the Bus's
	// choosing, never zero. The memory is whole pages from [NewPages].
	Map(memory []byte, access Access) (IOVA, error)
	// Unmap takes back the whole mapping that starts at the address.
	Unmap(IOVA) error
}

// Physical is a Bus that leads to a real drive. The adapter then trusts less of
// what NVMe lets a controller imply, since many drives do not keep to it.
// A Bus that wraps a Physical one should be Physical too.
type Physical interface {
	Bus
	// IsPhysical does nothing. It only marks the type.
	IsPhysical()
}

// Interrupter is a Bus that says when there is a completion, so that its user can sleep instead of polling.
type Interrupter interface {
	Bus
	// Interrupts returns a channel with room for one value, which gets one after each I/O
	// completion that was posted outside a call of the Bus's own methods.
	Interrupts() <-chan struct{}
}
