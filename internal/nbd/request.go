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

// Backend is a device that does one request at a time.
type Backend interface {
	Read(data []byte, offset int64) error
	// Write must not keep data.
	Write(data []byte, offset int64, durable bool) error
	Zero(offset, length int64, durable bool) error
	Trim(offset, length int64, durable bool) error
	Flush() error
}

// InOrder returns an [Export.Do] that hands requests to the backend as they arrived.
func InOrder(b Backend) func([]Request) {
	return func(requests []Request) {
		for i := range requests {
			switch r := &requests[i]; r.Command {
			case Read:
				r.Err = b.Read(r.Data, r.Offset)
			case Write:
				r.Err = b.Write(r.Data, r.Offset, r.Durable)
			case Zero:
				r.Err = b.Zero(r.Offset, r.Length, r.Durable)
			case Trim:
				r.Err = b.Trim(r.Offset, r.Length, r.Durable)
			case Flush:
				r.Err = b.Flush()
			}
		}
	}
}
