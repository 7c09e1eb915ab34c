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
	"sync"
	"time"
)

const (
	// MaxPayloadBytes limits one read or write.
	MaxPayloadBytes = 32 << 20
	// MaxClients limits the connections at one time.
	MaxClients = 16

	maxBlockBytes = 64 << 10
	// handshakeTimeout keeps a silent client from using up one of MaxClients.
	handshakeTimeout = 10 * time.Second
	// inputBytes is about what a socket holds, so that one read finds all the requests that are in flight.
	inputBytes = 256 << 10
)

// Export is what a server offers, under any name that a client asks for.
type Export struct {
	// An export has one of Do and Start. Each gets the requests of one client that arrived
	// together. With either, a flush must cover every client's changes.

	// Do carries the requests out and sets their errors. It may not keep them. Calls to it never
	// overlap, and a client is answered in the order in which it asked.
	Do func([]Request)
	// Start begins the calls, and sees to it that each is finished, in any order. It may not
	// keep the slice. Several clients may be in it at once.
	Start func([]*Call)

	SizeBytes int64
	// BlockBytes is a power of two up to 65,536. Requests must be aligned to it.
	BlockBytes     int
	NoTrim, NoZero bool
	// Linger is how long a client has to take its last replies, once the serving has ended.
	Linger time.Duration

	// These may be nil. Their calls overlap neither each other nor Do.

	// Connected is told of each client that chooses the export.
	Connected func()
	// Refused is told why a request got an error without reaching Do or Start.
	Refused func(error)
	// Dropped is told why a connection ended in the middle of something.
	Dropped func(error)
}

// server is what the clients share.
type server struct {
	Export
	// callLock is held for every call to the Export's functions but Start, and never while waiting for a client.
	callLock sync.Mutex
}

// Serve answers clients until the context ends. Then it takes no more requests, waits for those that
// it has begun, and returns nil. It closes the listener. No call to the export outlasts it.
func Serve(ctx context.Context, listener net.Listener, export Export) error {
	defer listener.Close()
	if b := export.BlockBytes; b < 1 || b > maxBlockBytes || b&(b-1) != 0 || export.SizeBytes < 0 || export.SizeBytes%int64(b) != 0 {
		return fmt.Errorf("nbd: cannot export %d bytes in blocks of %d", export.SizeBytes, b)
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	s, slots := &server{Export: export}, make(chan struct{}, MaxClients)
	for {
		conn, err := listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("nbd: %w", err)
		}
		select {
		case slots <- struct{}{}:
		default:
			conn.Close()
			s.notify(s.Dropped, fmt.Errorf("%d clients are connected already", MaxClients))
			continue
		}
		clients.Go(func() {
			err := s.serveClient(ctx, conn)
			if <-slots; err != nil && ctx.Err() == nil {
				s.notify(s.Dropped, err)
			}
		})
	}
}

func (s *server) locked(call func()) {
	s.callLock.Lock()
	defer s.callLock.Unlock()
	call()
}

func (s *server) notify(hook func(error), cause error) {
	if hook != nil {
		s.locked(func() { hook(cause) })
	}
}

// wire is the protocol's byte order.
var wire = binary.BigEndian

// client is one connection. One goroutine reads its requests, and another writes its replies.
type client struct {
	*server
	conn   net.Conn
	in     *bufio.Reader
	header [requestBytes]byte
	// batch has the calls that were read and not yet begun, and batchBytes counts their data.
	batch      []*Call
	batchBytes int
	// requests is reused for each call of Do.
	requests []Request
	calls    *callPool
}

func (s *server) serveClient(ctx context.Context, conn net.Conn) error {
	defer conn.Close()
	c := &client{server: s, conn: conn, in: bufio.NewReaderSize(conn, inputBytes), calls: newCallPool()}
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	keepOpen := context.AfterFunc(ctx, func() { conn.Close() })
	chosen, err := c.negotiate()
	if keepOpen(); err != nil || !chosen {
		return err
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	if s.Connected != nil {
		s.locked(s.Connected)
	}
	return c.transmit(ctx)
}
