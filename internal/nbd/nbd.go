// Package nbd serves one block device by the Network Block Device protocol:
// fixed newstyle negotiation, simple replies, no TLS. It is meant for a Unix
// socket, whose permissions say who may connect.
package nbd

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"time"
)

const (
	// MaxPayloadBytes limits one read or write.
	MaxPayloadBytes = 32 << 20

	maxBlockBytes = 64 << 10
	// handshakeTimeout keeps a silent client from holding up the next one.
	handshakeTimeout = 10 * time.Second
)

// Backend is the device behind an export. Calls come one at a time, in whole
// blocks inside the export. With durable set (FUA), the change must survive a
// power cut by the time the call returns. An error reaches the client as EIO,
// or as ENOSPC if it wraps that.
type Backend interface {
	Read(data []byte, offset int64) error
	// Write must not keep data.
	Write(data []byte, offset int64, durable bool) error
	Zero(offset, length int64, durable bool) error
	// Trim says that the range is no longer needed. It may do nothing.
	Trim(offset, length int64, durable bool) error
	// Flush makes all earlier changes durable.
	Flush() error
}

// Export is what a server offers, under any name that a client asks for.
type Export struct {
	Backend   Backend
	SizeBytes int64
	// BlockBytes is a power of two up to 65,536. Requests must be aligned to it.
	BlockBytes int
	// Dropped, if not nil, is told why a connection ended without a goodbye.
	Dropped func(error)
}

// Serve answers clients, one after another, until the context ends; then it
// returns nil. It closes the listener. No backend call outlasts it.
func Serve(ctx context.Context, listener net.Listener, export Export) error {
	defer listener.Close()
	if b := export.BlockBytes; b < 1 || b > maxBlockBytes || b&(b-1) != 0 || export.SizeBytes < 0 || export.SizeBytes%int64(b) != 0 {
		return fmt.Errorf("nbd: cannot export %d bytes in blocks of %d", export.SizeBytes, b)
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("nbd: %w", err)
		}
		if err := serveClient(ctx, conn, export); err != nil && ctx.Err() == nil && export.Dropped != nil {
			export.Dropped(fmt.Errorf("nbd: %w", err))
		}
	}
}

// wire is the protocol's byte order.
var wire = binary.BigEndian

type client struct {
	Export
	conn net.Conn
	in   *bufio.Reader
	// buffer holds a reply's header, then the payload of a read or a write.
	buffer []byte
}

func serveClient(ctx context.Context, conn net.Conn, export Export) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	c := &client{Export: export, conn: conn, in: bufio.NewReader(conn)}
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if chosen, err := c.negotiate(); err != nil || !chosen {
		return err
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	return c.transmit()
}
