package nvme

// Opcodes of the admin command set. They share their numbers with I/O opcodes.
const (
	AdminDeleteSQ    Opcode = 0x00
	AdminCreateSQ    Opcode = 0x01
	AdminGetLogPage  Opcode = 0x02
	AdminDeleteCQ    Opcode = 0x04
	AdminCreateCQ    Opcode = 0x05
	AdminIdentify    Opcode = 0x06
	AdminSetFeatures Opcode = 0x09
	AdminGetFeatures Opcode = 0x0a
)

// What Identify returns (CNS), in the low byte of dword 10.
const (
	CNSNamespace  = 0x00
	CNSController = 0x01
	CNSLimits     = 0x06
)

// What Set Features and Get Features address, in the low byte of dword 10.
const (
	FeatureWriteCache = 0x06
	FeatureQueues     = 0x07
)

// QueueContiguous, in dword 11 of a queue's creation, says that PRP1 is the
// queue itself and not a list of its pages.
const QueueContiguous = 1 << 0

// AllNamespaces is the broadcast namespace identifier.
const AllNamespaces Namespace = 0xffffffff
