package nbd

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// cannedConn is a client that has said all that it will, and hears nothing.
type cannedConn struct {
	net.Conn
	said *bytes.Reader
}

func (c cannedConn) Read(into []byte) (int, error) { return c.said.Read(into) }
func (cannedConn) Write(data []byte) (int, error)  { return len(data), nil }
func (cannedConn) SetDeadline(time.Time) error     { return nil }
func (cannedConn) SetReadDeadline(time.Time) error { return nil }
func (cannedConn) Close() error                    { return nil }

// FuzzClient requires that every request but a flush is for whole blocks inside the export, whatever the client says.
func FuzzClient(f *testing.F) {
	f.Add(fromHex(f, byName+"25609513 0001 0001"+cookie+"0000000000000004 00000004 01020304"+"25609513 0000 0000"+cookie+"00000000000ffffc 00000004"))
	f.Add(fromHex(f, "00000003"+option+"00000007 00000009 00000001 78 0001 0003"+"25609513 0003 0006"+cookie+"0000000000000000 00100000"))
	f.Fuzz(func(t *testing.T, said []byte) {
		const sizeBytes, blockBytes = 1 << 20, 4
		s := server{Export: Export{SizeBytes: sizeBytes, BlockBytes: blockBytes, Do: func(requests []Request) {
			for _, r := range requests {
				inside := r.Offset >= 0 && r.Length > 0 && r.Offset <= sizeBytes-r.Length
				require.True(t, r.Command == Flush || inside && (r.Offset|r.Length)%blockBytes == 0, "%d bytes at %d", r.Length, r.Offset)
				require.Equal(t, r.Command == Read || r.Command == Write, r.Length > 0 && int64(len(r.Data)) == r.Length)
			}
		}}}
		// Any error will do: the client is dropped.
		_ = s.serveClient(t.Context(), cannedConn{said: bytes.NewReader(said)})
	})
}
