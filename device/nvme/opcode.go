package nvme

import "fmt"

var opcodeNames = map[Opcode]string{
	OpFlush:              "flush",
	OpWrite:              "write",
	OpRead:               "read",
	OpWriteUncorrectable: "write-uncorrectable",
	OpCompare:            "compare",
	OpWriteZeroes:        "write-zeroes",
	OpDatasetManagement:  "dataset-management",
	OpVerify:             "verify",
	OpCopy:               "copy",
}

// String names the opcode as an I/O command, or gives its number.
func (op Opcode) String() string {
	if name, known := opcodeNames[op]; known {
		return name
	}
	return fmt.Sprintf("opcode-0x%02x", uint8(op))
}
