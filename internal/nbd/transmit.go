package nbd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
)

const (
	requestMagic = 0x25609513
	replyMagic   = 0x67446698
	replyBytes   = 16

	commandRead       = 0
	commandWrite      = 1
	commandDisconnect = 2
	commandFlush      = 3
	commandTrim       = 4
	commandZero       = 6

	flagFUA = 1 << 0
	// flagNoHole is accepted and not passed on: a Backend's space is its own affair.
	flagNoHole = 1 << 1
)

// status is an error number of the protocol, the same on every system.
type status uint32

const (
	statusOK      status = 0
	statusIO      status = 5
	statusInvalid status = 22
	statusNoSpace status = 28
)

type request struct {
	Magic          uint32
	Flags, Command uint16
	Cookie, Offset uint64
	Length         uint32
}

// transmit answers requests in the order of their arrival.
func (c *client) transmit() error {
	for {
		r, err := c.readRequest()
		if err != nil || r.Command == commandDisconnect {
			return err
		}
		outcome := c.check(r)
		if outcome == statusOK {
			outcome = statusOf(c.execute(r, c.buffer[replyBytes:]))
		}
		reply := wire.AppendUint64(appendWords(c.buffer[:0], replyMagic, uint32(outcome)), r.Cookie)
		if r.Command == commandRead && outcome == statusOK {
			reply = c.buffer
		}
		if _, err := c.conn.Write(reply); err != nil {
			return err
		}
	}
}

// readRequest also sizes the buffer, and fills it for a write.
func (c *client) readRequest() (r request, err error) {
	if err := binary.Read(c.in, wire, &r); err != nil {
		return r, err
	}
	size := replyBytes
	switch {
	case r.Magic != requestMagic:
		return r, fmt.Errorf("a request has the magic %#x", r.Magic)
	case r.Command == commandWrite && r.Length > MaxPayloadBytes:
		return r, fmt.Errorf("a write of %d bytes is over the limit of %d", r.Length, MaxPayloadBytes)
	case r.Command == commandWrite, r.Command == commandRead && r.Length <= MaxPayloadBytes:
		size += int(r.Length)
	}
	c.buffer = slices.Grow(c.buffer[:0], size)[:size]
	if r.Command == commandWrite {
		_, err = io.ReadFull(c.in, c.buffer[replyBytes:])
	}
	return r, err
}

func (c *client) check(r request) status {
	allowedFlags, pastEnd := uint16(flagFUA), statusInvalid
	switch r.Command {
	case commandRead:
		if r.Length > MaxPayloadBytes {
			return statusInvalid
		}
	case commandWrite:
		pastEnd = statusNoSpace
	case commandZero:
		allowedFlags, pastEnd = flagFUA|flagNoHole, statusNoSpace
	case commandFlush, commandTrim:
	default:
		return statusInvalid
	}
	size, length := uint64(c.SizeBytes), uint64(r.Length)
	switch {
	case r.Flags&^allowedFlags != 0, (r.Offset|length)%uint64(c.BlockBytes) != 0:
		return statusInvalid
	case r.Offset > size || length > size-r.Offset:
		return pastEnd
	}
	return statusOK
}

func (c *client) execute(r request, payload []byte) error {
	offset, length, durable := int64(r.Offset), int64(r.Length), r.Flags&flagFUA != 0
	switch {
	case r.Command == commandFlush:
		return c.Backend.Flush()
	case length == 0:
		return nil
	case r.Command == commandRead:
		return c.Backend.Read(payload, offset)
	case r.Command == commandWrite:
		return c.Backend.Write(payload, offset, durable)
	case r.Command == commandZero:
		return c.Backend.Zero(offset, length, durable)
	}
	return c.Backend.Trim(offset, length, durable)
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
