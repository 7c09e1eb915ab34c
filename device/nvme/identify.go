package nvme

import (
	"bytes"
	"encoding/binary"
)

// IdentifyBytes is the size of every Identify structure.
const IdentifyBytes = 4096

// DeallocatedRead is what a discarded block reads as (DLFEAT bits 2:0).
type DeallocatedRead uint8

const (
	// DeallocatedUnspecified is all zeros or all ones: the device does not say which.
	DeallocatedUnspecified DeallocatedRead = iota
	DeallocatedZeros
	DeallocatedOnes
)

// OptionalCommands is the set of optional I/O commands that a controller has (ONCS).
type OptionalCommands uint16

const (
	HasCompare            OptionalCommands = 1 << 0
	HasWriteUncorrectable OptionalCommands = 1 << 1
	HasDatasetManagement  OptionalCommands = 1 << 2
	HasWriteZeroes        OptionalCommands = 1 << 3
	HasVerify             OptionalCommands = 1 << 7
	HasCopy               OptionalCommands = 1 << 8
)

// ControllerInfo is what Doorbell uses of the [CNSController] structure.
type ControllerInfo struct {
	Serial, Model, Firmware string
	// TransferShift (MDTS) limits a transfer to 1<<shift pages. 0 is no limit.
	TransferShift uint8
	// MaxOutstanding (MAXCMD) limits the commands in one queue. 0 is no limit.
	MaxOutstanding int
	// LastNamespace (NN) is the highest valid namespace identifier.
	LastNamespace Namespace
	Commands      OptionalCommands
	VolatileCache bool
	// AtomicBlocks (AWUPF+1) is the largest write that a power cut cannot tear.
	AtomicBlocks Blocks
}

// DecodeController decodes a [CNSController] structure.
func DecodeController(data *[IdentifyBytes]byte) ControllerInfo {
	return ControllerInfo{
		Serial:         text(data[4:24]),
		Model:          text(data[24:64]),
		Firmware:       text(data[64:72]),
		TransferShift:  data[77],
		MaxOutstanding: int(binary.LittleEndian.Uint16(data[514:])),
		LastNamespace:  Namespace(binary.LittleEndian.Uint32(data[516:])),
		Commands:       OptionalCommands(binary.LittleEndian.Uint16(data[520:])),
		VolatileCache:  data[525]&1 != 0,
		AtomicBlocks:   Blocks(binary.LittleEndian.Uint16(data[528:])) + 1,
	}
}

// text drops a field's padding: spaces by the specification, NULs on some drives.
func text(field []byte) string { return string(bytes.Trim(field, " \x00")) }

// NamespaceInfo is what Doorbell uses of the [CNSNamespace] structure.
type NamespaceInfo struct {
	// Capacity (NSZE) is 0 for a namespace that is not active.
	Capacity Blocks
	// Format is the index of the block format in use, among Formats.
	Format, Formats int
	// BlockShift (LBADS) makes a block 1<<shift bytes.
	BlockShift    uint8
	MetadataBytes int
	// Protection is the type of end-to-end protection, 0 for none.
	Protection  uint8
	Deallocated DeallocatedRead
	// AtomicBlocks (NAWUPF+1) overrides the controller's, unless it is 0.
	AtomicBlocks Blocks
	// AtomicBoundaries says that writes across certain LBAs are not atomic (NABSPF).
	AtomicBoundaries bool
	// Identifiers is NGUID then EUI64, each zero if the namespace has none.
	Identifiers [24]byte
}

// DecodeNamespace decodes a [CNSNamespace] structure.
func DecodeNamespace(data *[IdentifyBytes]byte) NamespaceInfo {
	info := NamespaceInfo{
		Capacity:    Blocks(binary.LittleEndian.Uint64(data[0:])),
		Format:      int(data[26] & 0xf),
		Formats:     int(data[25]) + 1,
		Protection:  data[29] & 7,
		Identifiers: [24]byte(data[104:]),
	}
	// Bit 4 of FLBAS is a flag. The index goes on above it when it needs to.
	if info.Formats > 16 {
		info.Format |= int(data[26]>>5&3) << 4
	}
	format := data[128+4*info.Format:]
	info.MetadataBytes, info.BlockShift = int(binary.LittleEndian.Uint16(format)), format[2]
	if reads := DeallocatedRead(data[33] & 7); reads <= DeallocatedOnes {
		info.Deallocated = reads
	}
	const ownAtomicity = 1 << 1 // NSFEAT.NSABP
	if data[24]&ownAtomicity != 0 {
		if nawupf := binary.LittleEndian.Uint16(data[36:]); nawupf != 0 {
			info.AtomicBlocks = Blocks(nawupf) + 1
		}
		info.AtomicBoundaries = binary.LittleEndian.Uint16(data[44:]) != 0
	}
	return info
}

// Limits is what Doorbell uses of the NVM command set's [CNSLimits]
// structure. In each field, 0 is no limit.
type Limits struct {
	// ZeroesShift (WZSL) limits Write Zeroes to 1<<shift pages.
	ZeroesShift uint8
	// DiscardRanges (DMRL) limits the ranges of one discard.
	DiscardRanges int
	// DiscardRangeBlocks (DMRSL) limits each range, DiscardBlocks (DMSL) their sum.
	DiscardRangeBlocks, DiscardBlocks Blocks
}

// DecodeLimits decodes a [CNSLimits] structure.
func DecodeLimits(data *[IdentifyBytes]byte) Limits {
	return Limits{
		ZeroesShift:        data[1],
		DiscardRanges:      int(data[3]),
		DiscardRangeBlocks: Blocks(binary.LittleEndian.Uint32(data[4:])),
		DiscardBlocks:      Blocks(binary.LittleEndian.Uint64(data[8:])),
	}
}
