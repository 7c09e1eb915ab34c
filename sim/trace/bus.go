package trace

// Map makes memory reachable by the device.
type Map struct {
	Address                   IOVA
	Pages                     int
	DeviceReads, DeviceWrites bool
	// Request owns the memory, which is its buffer's pages from FirstPage on.
	// Zero means memory that is no client's: queues and list pages.
	Request   RequestID
	FirstPage int
}

// Unmap removes the mapping that starts at Address. After a crash the harness removes those of the dead
// mediator, once the controller has halted.
type Unmap struct{ Address IOVA }

// Doorbell is one I/O command reaching the device, as read from its queue. The
// command is outstanding from here to its Completion, a Halted or a PowerCut.
type Doorbell struct {
	Command Command
	// Side is the PRP list, chain pointers included, or the discard ranges, read
	// from the memory that the command points to. It ends early where that is unmapped.
	Side []byte
	// Follows says that it came with the command before it, by the same write to the doorbell.
	Follows bool `json:",omitempty"`
}

// Completion is an I/O completion at the moment the host acknowledged it to the device.
type Completion struct {
	ID     CommandID
	Status Status
	// Phantom marks an entry that the device had not posted.
	Phantom bool
}

// RegisterWrite is a write to any register but the I/O queues' doorbells.
type RegisterWrite struct{ Register, Value uint32 }

// Unread is a completion that lay in the queue, and was not taken, when the Reset that follows began.
type Unread struct{ ID CommandID }

// Reset says that the host cleared CC.EN. Commands may run until Halted.
type Reset struct{}

// Halted says that the host read CSTS.RDY as 0 with CC.EN clear. No command is
// outstanding any more; each that was may have taken effect in whole or in part.
type Halted struct{}

// MemoryChanged says that queue or list memory differs after a refused message.
type MemoryChanged struct{ Address IOVA }

// DMAFault is an access by the device that the IOMMU blocked.
type DMAFault struct {
	Address IOVA
	Writing bool
}

func (*Map) event()           {}
func (*Unmap) event()         {}
func (*Doorbell) event()      {}
func (*Completion) event()    {}
func (*RegisterWrite) event() {}
func (*Reset) event()         {}
func (*Halted) event()        {}
func (*MemoryChanged) event() {}
func (*DMAFault) event()      {}
func (*Unread) event()        {}
