package nbd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
)

const (
	requestMagic = 0x25609513
	requestBytes = 28
	replyMagic   = 0x67446698
	replyBytes   = 16

	flagFUA = 1 << 0
	// flagNoHole is accepted and ignored, since the device decides how to allocate its space.
	flagNoHole = 1 << 1

	// A batch takes no further request once it has so many, or so much data.
	maxBatchRequests = 128
	maxBatchBytes    = 1 << 20
)

// status is an error number of the protocol, the same on every system.
type status uint32

const (
	statusOK      status = 0
	statusIO      status = 5
	statusInvalid status = 22
	statusNoSpace status = 28
)

type header struct {
	flags          uint16
	command        Command
	cookie, offset uint64
	length         uint32
}

// batch is the requests that arrived together, and the memory that the next batch uses again.
type batch struct {
	requests []Request
	// replies has an entry for every request, including those that were refused or empty.
	replies []pendingReply
	// payloads grows by switching to a new array, so that the slices already handed out stay valid.
	payloads     []byte
	payloadBytes int
	headers      [maxBatchRequests][replyBytes]byte
	out          net.Buffers
}

type pendingReply struct {
	cookie uint64
	status status
	// request indexes the batch's requests, or is -1.
	request int
}

var errDisconnected = errors.New("the client disconnected")

// transmit answers requests in the order of their arrival. Those that arrived whole before a
// disconnect or a malformed request are still carried out.
func (c *client) transmit() error {
	for {
		c.requests, c.replies, c.payloads, c.payloadBytes = c.requests[:0], c.replies[:0], c.payloads[:0], 0
		ended := c.receive()
		for ended == nil && c.in.Buffered() >= requestBytes && len(c.replies) < maxBatchRequests && c.payloadBytes < maxBatchBytes {
			ended = c.receive()
		}
		if len(c.requests) > 0 {
			c.locked(func() { c.Do(c.requests) })
		}
		if err := cmp.Or(ended, c.reply()); err == errDisconnected {
			return nil // it need not wait for the replies
		} else if err != nil {
			return err
		}
	}
}

// receive adds one request to the batch.
func (c *client) receive() error {
	var raw [requestBytes]byte
	if _, err := io.ReadFull(c.in, raw[:]); err == io.EOF {
		return errDisconnected // fio just closes the socket
	} else if err != nil {
		return fmt.Errorf("reading a request: %w", err)
	}
	h := header{wire.Uint16(raw[4:]), Command(wire.Uint16(raw[6:])), wire.Uint64(raw[8:]), wire.Uint64(raw[16:]), wire.Uint32(raw[24:])}
	switch magic := wire.Uint32(raw[:]); {
	case magic != requestMagic:
		return fmt.Errorf("a request has the magic %#x", magic)
	case h.command == disconnect:
		return errDisconnected
	}

	if refusal, why := c.check(h); refusal != statusOK {
		if h.command == Write {
			if _, err := io.CopyN(io.Discard, c.in, int64(h.length)); err != nil {
				return fmt.Errorf("reading a write's data: %w", err)
			}
		}
		c.notify(c.Refused, fmt.Errorf("command %d for %d bytes at %d %s", h.command, h.length, h.offset, why))
		c.replies = append(c.replies, pendingReply{h.cookie, refusal, -1})
		return nil
	}
	if h.length == 0 && h.command != Flush {
		c.replies = append(c.replies, pendingReply{h.cookie, statusOK, -1})
		return nil
	}

	r := Request{Command: h.command}
	if h.command != Flush {
		r.Offset, r.Length, r.Durable = int64(h.offset), int64(h.length), h.flags&flagFUA != 0 && h.command != Read
	}
	if h.command == Read || h.command == Write {
		r.Data = c.allocate(int(h.length))
	}
	if h.command == Write {
		if _, err := io.ReadFull(c.in, r.Data); err != nil {
			return fmt.Errorf("reading a write's data: %w", err)
		}
	}
	c.replies = append(c.replies, pendingReply{h.cookie, statusOK, len(c.requests)})
	c.requests = append(c.requests, r)
	return nil
}

func (b *batch) allocate(lengthBytes int) []byte {
	if lengthBytes > cap(b.payloads)-len(b.payloads) {
		b.payloads = make([]byte, 0, maxBatchBytes+lengthBytes)
	}
	start := len(b.payloads)
	b.payloads, b.payloadBytes = b.payloads[:start+lengthBytes], b.payloadBytes+lengthBytes
	return b.payloads[start:len(b.payloads):len(b.payloads)]
}

func (c *client) check(h header) (refusal status, why string) {
	allowedFlags, pastEnd := uint16(flagFUA), statusInvalid
	switch {
	case h.command == Write:
		pastEnd = statusNoSpace
	case h.command == Zero && !c.NoZero:
		allowedFlags, pastEnd = flagFUA|flagNoHole, statusNoSpace
	case h.command == Read, h.command == Flush, h.command == Trim && !c.NoTrim:
	default:
		return statusInvalid, "is not offered"
	}
	size, length := uint64(c.SizeBytes), uint64(h.length)
	switch {
	case h.flags&^allowedFlags != 0:
		return statusInvalid, fmt.Sprintf("has the flags %#x", h.flags)
	case (h.command == Read || h.command == Write) && length > MaxPayloadBytes:
		return statusInvalid, fmt.Sprintf("is over the limit of %d", MaxPayloadBytes)
	case (h.offset|length)%uint64(c.BlockBytes) != 0:
		return statusInvalid, fmt.Sprintf("is not aligned to blocks of %d", c.BlockBytes)
	case h.offset > size || length > size-h.offset:
		return pastEnd, fmt.Sprintf("runs past the end at %d", size)
	}
	return statusOK, ""
}

func (c *client) reply() error {
	c.out = c.out[:0]
	for i, pending := range c.replies {
		var data []byte
		if pending.request >= 0 {
			r := &c.requests[pending.request]
			if pending.status = statusOf(r.Err); pending.status == statusOK && r.Command == Read {
				data = r.Data
			}
		}
		c.out = append(c.out, wire.AppendUint64(appendWords(c.headers[i][:0], replyMagic, uint32(pending.status)), pending.cookie), data)
	}
	unsent := c.out // writing uses it up
	_, err := unsent.WriteTo(c.conn)
	return err
}

func statusOf(err error) status {
	switch {
	case err == nil:
		return statusOK
	case errors.Is(err, syscall.ENOSPC):
		return statusNoSpace
	}
	return statusIO
}
