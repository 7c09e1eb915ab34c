package nbd

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// recorder reports its calls, and fails at two offsets.
type recorder chan string

func (r recorder) note(offset int64, call ...any) error {
	r <- strings.TrimSpace(fmt.Sprintln(append(call, offset)...))
	return map[int64]error{0x100: errors.New("broken"), 0x200: fmt.Errorf("full: %w", syscall.ENOSPC)}[offset]
}

func (r recorder) Read(data []byte, at int64) error          { return r.note(at, "read", copy(data, "abcd")) }
func (r recorder) Write(data []byte, at int64, d bool) error { return r.note(at, "write", data, d) }
func (r recorder) Zero(at, length int64, d bool) error       { return r.note(at, "zero", length, d) }
func (r recorder) Trim(at, length int64, d bool) error       { return r.note(at, "trim", length, d) }
func (r recorder) Flush() error                              { return r.note(0, "flush") }

// peer is a client that speaks in literal bytes.
type peer struct {
	*testing.T
	net.Conn
}

func (p peer) exchange(send, expect string) {
	p.Helper()
	message, err := hex.DecodeString(strings.ReplaceAll(send, " ", ""))
	require.NoError(p, err)
	_, err = p.Write(message)
	require.NoError(p, err)
	expect = strings.ReplaceAll(expect, " ", "")
	answer := make([]byte, len(expect)/2)
	_, err = io.ReadFull(p, answer)
	require.NoError(p, err)
	require.Equal(p, expect, hex.EncodeToString(answer))
}

// serve exports 1 GiB in blocks of 4 bytes.
func serve(t *testing.T) (dial func() peer, calls recorder, dropped chan error) {
	folder, err := os.MkdirTemp("", "nbd") // short enough for a socket
	require.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(folder, "s"))
	require.NoError(t, err)
	calls, dropped = make(recorder, 1), make(chan error, 1)
	served := make(chan error)
	go func() {
		served <- Serve(t.Context(), listener, Export{calls, 1 << 30, 4, func(err error) { dropped <- err }})
	}()
	t.Cleanup(func() { assert.NoError(t, errors.Join(<-served, os.RemoveAll(folder))) })
	return func() peer {
		conn, err := net.Dial("unix", listener.Addr().String())
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		context.AfterFunc(t.Context(), func() { conn.Close() })
		p := peer{t, conn}
		p.exchange("", "4e42444d41474943 49484156454f5054 0003")
		return p
	}, calls, dropped
}

const (
	option      = "49484156454f5054"
	optionReply = "0003e889045565a9"
	export      = "0000000040000000 006d"
	cookie      = "0102030405060708"
	byName      = "00000003" + option + "00000001 00000000"
)

func TestNegotiation(t *testing.T) {
	dial, _, _ := serve(t)
	p := dial()
	p.exchange("00000003"+option+"00000008 00000000", optionReply+"00000008 80000001 00000000")
	p.exchange(option+"00000003 00000000", optionReply+"00000003 00000002 00000004 00000000"+optionReply+"00000003 00000001 00000000")
	p.exchange(option+"00000007 00000006 ffffffff 0000", optionReply+"00000007 80000003 00000000")
	p.exchange(option+"00000007 00000009 00000001 78 0001 0003", optionReply+"00000007 00000003 0000000c 0000"+export+
		optionReply+"00000007 00000003 0000000e 0003 00000004 00001000 02000000"+optionReply+"00000007 00000001 00000000")
	p.exchange("25609513 0000 0002"+cookie+"0000000000000000 00000000", "")

	dial().exchange("00000003"+option+"00000002 00000000", optionReply+"00000002 00000001 00000000")
	dial().exchange("00000001"+option+"00000001 00000000", export+strings.Repeat("00", 124))
}

func TestRequests(t *testing.T) {
	dial, calls, _ := serve(t)
	p := dial()
	p.exchange(byName, export)
	for _, c := range []struct{ flagsAndCommand, rangeAndData, status, data, call string }{
		{"0000 0000", "0000000000000008 00000004", "00", "61626364", "read 4 8"},
		{"0001 0001", "0000000000000004 00000004 01020304", "00", "", "write [1 2 3 4] true 4"},
		{"0000 0003", "0000000000000000 00000000", "00", "", "flush 0"},
		{"0000 0004", "0000000000000000 40000000", "00", "", "trim 1073741824 false 0"},
		{"0003 0006", "000000003ffffffc 00000004", "00", "", "zero 4 true 1073741820"},
		{"0000 0000", "0000000000000100 00000004", "05", "", "read 4 256"},
		{"0000 0006", "0000000000000200 00000004", "1c", "", "zero 4 false 512"},
		{"0000 0001", "0000000040000000 00000004 01020304", "1c", "", ""},
		{"0000 0000", "fffffffffffffffc 00000008", "16", "", ""},
		{"0000 0000", "0000000000000002 00000004", "16", "", ""},
		{"0000 0000", "0000000000000000 02000004", "16", "", ""},
		{"0004 0000", "0000000000000000 00000004", "16", "", ""},
		{"0000 0005", "0000000000000000 00000004", "16", "", ""},
	} {
		p.exchange("25609513"+c.flagsAndCommand+cookie+c.rangeAndData, "67446698 000000"+c.status+cookie+c.data)
		if c.call != "" {
			assert.Equal(t, c.call, <-calls)
		}
		assert.Empty(t, calls)
	}
}

func TestABadClientIsDroppedAndTheNextIsServed(t *testing.T) {
	dial, calls, dropped := serve(t)
	for message, reason := range map[string]string{
		"00000000": "fixed newstyle",
		"00000003" + option + "00000007 ffffffff":                            "bad option",
		byName + "00000000 0000 0000" + cookie + "0000000000000000 00000000": "magic",
		byName + "25609513 0000 0001" + cookie + "0000000000000000 ffffffff": "over the limit",
	} {
		dial().exchange(message, "")
		assert.ErrorContains(t, <-dropped, reason)
	}
	assert.Empty(t, calls)
}
