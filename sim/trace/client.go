package trace

// Op is what a client asks for.
type Op uint8

// The operations of a block device.
const (
	Read Op = iota + 1
	Write
	Flush
	WriteZeroes
	Discard
)

// Submit is a client's call. Block i of a write holds the stamp of this request and LBA+i.
type Submit struct {
	Request RequestID
	Op      Op
	LBA     LBA
	Blocks  Blocks
	Durable bool
	// OffsetBytes is where the data starts in the first page of the buffer.
	OffsetBytes int
	// Audit marks a read that the harness made, to see what the device holds.
	Audit bool
	// ID is what the client calls the request, if not by its number. The trace always goes by the number.
	ID uint64 `json:",omitempty"`
	// Driver is the one that the client asked for, if that is known.
	Driver DriverID `json:",omitempty"`
}

// Refusal says that the mediator did not take the request just submitted, which
// then has no result and must have no effect.
type Refusal struct {
	Request RequestID
	// Full is back-pressure: the client has too many requests pending.
	Full  bool
	Cause string
}

// Outcome is how a request ended.
type Outcome uint8

const (
	// OK means that all of it was done.
	OK Outcome = iota + 1
	// NotStarted means that nothing was committed.
	NotStarted
	// Short means that Done blocks were done, the next piece is indeterminate,
	// and nothing is promised durable.
	Short
	// Failed means that its whole range is indeterminate.
	Failed
)

// Result is the reply to a client.
type Result struct {
	Request RequestID
	Outcome Outcome
	// Done is all the blocks for OK, n for Short, and otherwise zero.
	Done Blocks
	// Withheld says that a reset failed, so the request's command may still run
	// and its buffer stays mapped.
	Withheld bool
	// Data is what the first Done blocks of a read's buffer hold.
	Data []Run
	// Damage says which bytes changed that should not have: the canaries around
	// the data, a write's data, or the buffer of a read that never started.
	Damage string
}

// Content is a kind of block contents.
type Content uint8

const (
	// Unknown is none of the others: a torn block, foreign data, or a buffer that was never filled.
	Unknown Content = iota
	// Zeros is all 00h.
	Zeros
	// Ones is all FFh.
	Ones
	// Stamp is a whole block as one of this run's writes supplied it.
	Stamp
)

// Run is consecutive blocks with like contents.
type Run struct {
	Blocks  Blocks
	Content Content
	// For a Stamp, block i of the run is what Writer asked to have written at LBA+i.
	Writer RequestID
	LBA    LBA
}

func (*Submit) event()  {}
func (*Refusal) event() {}
func (*Result) event()  {}
