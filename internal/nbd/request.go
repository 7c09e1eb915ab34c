package nbd

// Command is what a request asks for. The numbers are the protocol's.
type Command uint16

const (
	Read  Command = 0
	Write Command = 1
	// Flush makes durable the changes that have been answered.
	Flush Command = 3
	// Trim says that the range is no longer needed. It may do nothing.
	Trim Command = 4
	Zero Command = 6

	disconnect Command = 2
)

// Request is a flush, or is for one or more whole blocks inside the export.
type Request struct {
	Command        Command
	Offset, Length int64
	// Durable (FUA) says that the change must survive a power cut once it is answered.
	Durable bool
	// Data is what a write brings, or the room for a read's answer.
	Data []byte
	// Err reaches the client as EIO, or as ENOSPC if it wraps that.
	Err error
}

// Call is a request in flight. Its connection uses it again for a later request.
type Call struct {
	Request
	// Attached is the export's own. It is kept from one use to the next, so that an export need not allocate.
	Attached any

	pool   *callPool
	cookie uint64
	// isSettled says that the call is not for the export, because it was refused or is empty. It then has its status.
	isSettled bool
	status    status
	header    [replyBytes]byte
}

// Finish has the client answered, with Err or with the data. It does not block. Nothing may touch the call afterwards.
func (c *Call) Finish() { c.pool.finish(c) }
