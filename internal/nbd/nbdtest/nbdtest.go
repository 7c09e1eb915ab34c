// Package nbdtest is a small NBD client for tests.
package nbdtest

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/doorbell/doorbell/internal/nbd"
)

var wire = binary.BigEndian

// ErrNoReply is the error of a request whose connection ended first.
var ErrNoReply = errors.New("the request got no reply")

// Client is one connection, for one goroutine.
type Client struct {
	net.Conn
	SizeBytes int64
	in        *bufio.Reader
	out       []byte
	header    [16]byte
}

// Dial connects to a Unix socket, with the oldest handshake.
func Dial(socket string) (*Client, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	const greetingBytes, answerBytes = 18, 10
	answer := make([]byte, greetingBytes+answerBytes)
	if _, err = io.WriteString(conn, "\x00\x00\x00\x03IHAVEOPT\x00\x00\x00\x01\x00\x00\x00\x00"); err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &Client{Conn: conn, SizeBytes: int64(wire.Uint64(answer[greetingBytes:])), in: bufio.NewReader(conn)}, nil
}

// Do sends one request, and returns its error or the connection's.
func (c *Client) Do(r nbd.Request) error {
	requests := []nbd.Request{r}
	return errors.Join(c.DoAll(requests), requests[0].Err)
}

// DoAll has the requests in flight together, and sets the Err of each to nil, a syscall.Errno or
// [ErrNoReply]. A request with data needs no Length. The error that it returns is the connection's.
func (c *Client) DoAll(requests []nbd.Request) error {
	c.out = c.out[:0]
	for cookie := range requests {
		r, flags := &requests[cookie], uint16(0)
		if r.Err = ErrNoReply; r.Durable {
			flags = 1
		}
		c.out = wire.AppendUint16(wire.AppendUint16(wire.AppendUint32(c.out, 0x25609513), flags), uint16(r.Command))
		c.out = wire.AppendUint32(wire.AppendUint64(wire.AppendUint64(c.out, uint64(cookie)), uint64(r.Offset)), uint32(max(r.Length, int64(len(r.Data)))))
		if r.Command == nbd.Write {
			c.out = append(c.out, r.Data...)
		}
	}
	// A server that has gone may still have answered some.
	_, writeErr := c.Write(c.out)
	for range requests {
		if err := c.readReply(requests); err != nil {
			return errors.Join(writeErr, err)
		}
	}
	return writeErr
}

func (c *Client) readReply(requests []nbd.Request) error {
	header := c.header[:]
	if _, err := io.ReadFull(c.in, header); err != nil {
		return err
	}
	status, cookie := wire.Uint32(header[4:]), wire.Uint64(header[8:])
	if wire.Uint32(header) != 0x67446698 || cookie >= uint64(len(requests)) || requests[cookie].Err != ErrNoReply {
		panic(fmt.Sprintf("the reply %x is to no request", header))
	}
	r := &requests[cookie]
	if status != 0 {
		r.Err = syscall.Errno(status)
		return nil
	}
	if r.Command == nbd.Read {
		if _, err := io.ReadFull(c.in, r.Data); err != nil {
			return err
		}
	}
	r.Err = nil
	return nil
}
