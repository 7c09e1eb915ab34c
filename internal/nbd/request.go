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
