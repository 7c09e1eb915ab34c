package nbd

import (
	"bytes"
	"encoding/hex"
	"net"
	"strings"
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
func (cannedConn) Close() error                    { return nil }

const fencedBytes, fencedBlockBytes = 1 << 20, 4

// fenced fails the test at any call that is not for whole blocks inside the export.
type fenced struct{ *testing.T }

func (b fenced) Read(data []byte, at int64) error          { return b.Trim(at, int64(len(data)), false) }
func (b fenced) Write(data []byte, at int64, _ bool) error { return b.Read(data, at) }
func (b fenced) Zero(at, length int64, _ bool) error       { return b.Trim(at, length, false) }
func (fenced) Flush() error                                { return nil }

func (b fenced) Trim(at, length int64, _ bool) error {
	require.True(b, at >= 0 && length > 0 && at <= fencedBytes-length && (at|length)%fencedBlockBytes == 0, "%d bytes at %d", length, at)
	return nil
}

func FuzzClient(f *testing.F) {
	for _, said := range []string{
		byName + "25609513 0001 0001" + cookie + "0000000000000004 00000004 01020304" + "25609513 0000 0000" + cookie + "00000000000ffffc 00000004",
		"00000003" + option + "00000007 00000009 00000001 78 0001 0003" + "25609513 0003 0006" + cookie + "0000000000000000 00100000",
	} {
		data, err := hex.DecodeString(strings.ReplaceAll(said, " ", ""))
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		// Any error will do: the client is dropped.
		s := server{Export: Export{Do: InOrder(fenced{t}), SizeBytes: fencedBytes, BlockBytes: fencedBlockBytes}}
		_ = s.serveClient(t.Context(), cannedConn{said: bytes.NewReader(said)})
	})
}
