package nbd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	requestMagic = 0x25609513
	requestBytes = 28
	replyMagic   = 0x67446698
	replyBytes   = 16

	flagFUA = 1 << 0
	// flagNoHole is accepted and ignored, since the device decides how to allocate its space.
	flagNoHole = 1 << 1

	// MaxBatchRequests is the most that one call of Do or Start gets.
	MaxBatchRequests = 128
	// A batch takes no further request once it has this much data.
	maxBatchBytes = 1 << 20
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

var (
	errDisconnected = errors.New("the client disconnected")
	errHungUp       = errors.New("the client closed its socket")
	errStopped      = errors.New("no more requests are taken")
)

// transmit serves requests until the client leaves or the context ends. Those that arrived whole
// before a disconnect or a malformed request are still carried out.
func (c *client) transmit(ctx context.Context) error {
	defer context.AfterFunc(ctx, c.stopReading)()
	written := make(chan error, 1)
	go func() { written <- c.writeReplies() }()

	readErr := c.readRequests()
	c.calls.drain()
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetWriteDeadline(time.Now().Add(c.Linger)) })()
	switch writeErr := <-written; {
	case readErr == errDisconnected:
		return nil // it need not wait for the replies
	case readErr == errHungUp, writeErr != nil && readErr == errStopped:
		return writeErr // fio just closes the socket, which is fine once it has its replies
	case readErr == errStopped:
		c.awaitHangUp()
	}
	return readErr
}

// awaitHangUp lets the last replies arrive. Closing a TCP connection that has unread requests would discard them.
func (c *client) awaitHangUp() {
	if conn, isTCP := c.conn.(*net.TCPConn); isTCP && errors.Join(conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(c.Linger))) == nil {
		_, _ = io.Copy(io.Discard, c.in)
	}
}

// stopReading wakes the reader, whether it waits for the client or for memory.
func (c *client) stopReading() {
	_ = c.conn.SetReadDeadline(time.Now()) // if this fails the connection is closed, which wakes it too
	c.calls.stop()
}

func (c *client) readRequests() error {
	for {
		err := c.receive()
		if err != nil || c.in.Buffered() < requestBytes || len(c.batch) == MaxBatchRequests || c.batchBytes >= maxBatchBytes {
			c.beginBatch()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return errStopped
		} else if err != nil {
			return err
		}
	}
}

// receive adds one request to the batch.
func (c *client) receive() error {
	h, err := c.readHeader()
	if err != nil {
		return err
	}
	refusal, why := c.check(h)
	dataBytes := 0
	if refusal == statusOK && (h.command == Read || h.command == Write) {
		dataBytes = int(h.length)
	}
	// The batch may hold the very memory that this request has to wait for.
	call := c.calls.take(dataBytes, c.beginBatch)
	if call == nil {
		return errStopped
	}
	call.Command, call.cookie, call.status = h.command, h.cookie, refusal
	call.isSettled = refusal != statusOK || h.length == 0 && h.command != Flush
	if h.command != Flush {
		call.Offset, call.Length, call.Durable = int64(h.offset), int64(h.length), h.flags&flagFUA != 0 && h.command != Read
	}

	if h.command == Write && refusal != statusOK {
		_, err = io.CopyN(io.Discard, c.in, int64(h.length))
	} else if h.command == Write {
		_, err = io.ReadFull(c.in, call.Data)
	}
	if err != nil {
		c.calls.abandon(call)
		return fmt.Errorf("reading a write's data: %w", err)
	}
	if refusal != statusOK {
		c.notify(c.Refused, fmt.Errorf("command %d for %d bytes at %d %s", h.command, h.length, h.offset, why))
	}
	c.batch, c.batchBytes = append(c.batch, call), c.batchBytes+dataBytes
	return nil
}

func (c *client) readHeader() (header, error) {
	raw := c.header[:]
	if _, err := io.ReadFull(c.in, raw); err == io.EOF {
		return header{}, errHungUp
	} else if err != nil {
		return header{}, fmt.Errorf("reading a request: %w", err)
	}
	h := header{wire.Uint16(raw[4:]), Command(wire.Uint16(raw[6:])), wire.Uint64(raw[8:]), wire.Uint64(raw[16:]), wire.Uint32(raw[24:])}
	switch magic := wire.Uint32(raw); {
	case magic != requestMagic:
		return h, fmt.Errorf("a request has the magic %#x", magic)
	case h.command == disconnect:
		return h, errDisconnected
	}
	return h, nil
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

// beginBatch hands the batch to the export, and empties it.
func (c *client) beginBatch() {
	if c.Start != nil {
		c.startBatch()
	} else {
		c.doBatch()
	}
	c.batch, c.batchBytes = c.batch[:0], 0
}

func (c *client) startBatch() {
	wanted := c.batch[:0]
	for _, call := range c.batch {
		if call.isSettled {
			call.Finish()
		} else {
			wanted = append(wanted, call)
		}
	}
	if len(wanted) > 0 {
		c.Start(wanted)
	}
}

func (c *client) doBatch() {
	c.requests = c.requests[:0]
	for _, call := range c.batch {
		if !call.isSettled {
			c.requests = append(c.requests, call.Request)
		}
	}
	if len(c.requests) > 0 {
		c.locked(func() { c.Do(c.requests) })
	}
	done := c.requests
	for _, call := range c.batch {
		if !call.isSettled {
			call.Err, done = done[0].Err, done[1:]
		}
	}
	clear(c.requests) // or they would keep buffers that the pool has let go
	c.calls.finish(c.batch...)
}

// writeReplies sends all the replies that are ready in one system call, until the pool is drained.
func (c *client) writeReplies() (err error) {
	var (
		calls       []*Call
		out, unsent net.Buffers
	)
	for {
		if calls = c.calls.exchange(calls); len(calls) == 0 {
			return err
		}
		if err != nil {
			continue // the client is gone, and its calls are only put away
		}
		out = out[:0]
		for _, call := range calls {
			out = call.appendReply(out)
		}
		unsent = out // writing uses it up
		if _, err = unsent.WriteTo(c.conn); err != nil {
			c.stopReading()
		}
	}
}

func (c *Call) appendReply(out net.Buffers) net.Buffers {
	if !c.isSettled {
		c.status = statusOf(c.Err)
	}
	out = append(out, wire.AppendUint64(appendWords(c.header[:0], replyMagic, uint32(c.status)), c.cookie))
	if c.status == statusOK && c.Command == Read {
		out = append(out, c.Data)
	}
	return out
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
