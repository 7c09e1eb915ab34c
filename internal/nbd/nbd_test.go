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

// recorder reports each request's command, offset, length, durability and first bytes. It fails at two offsets.
type recorder chan string

func (calls recorder) do(requests []Request) {
	for i := range requests {
		r := &requests[i]
		if r.Command == Read {
			copy(r.Data, "abcd")
		}
		name := [...]string{Read: "read", Write: "write", Flush: "flush", Trim: "trim", Zero: "zero"}[r.Command]
		calls <- strings.TrimSpace(fmt.Sprintf("%s %d %d %t %.4x", name, r.Offset, r.Length, r.Durable, r.Data))
		r.Err = map[int64]error{0x100: errors.New("broken"), 0x200: fmt.Errorf("full: %w", syscall.ENOSPC)}[r.Offset]
	}
}

func fromHex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return data
}

// peer is a client that speaks in literal bytes.
type peer struct {
	*testing.T
	net.Conn
}

func (p peer) exchange(send, expect string) {
	p.Helper()
	_, err := p.Write(fromHex(p, send))
	require.NoError(p, err)
	answer := make([]byte, len(fromHex(p, expect)))
	_, err = io.ReadFull(p, answer)
	require.NoError(p, err)
	require.Equal(p, fromHex(p, expect), answer)
}

// serve exports 1 GiB in blocks of 4 bytes.
func serve(t *testing.T, changes ...func(*Export)) (dial func() peer, calls recorder, dropped chan error) {
	folder, err := os.MkdirTemp("", "nbd") // short enough for a socket
	require.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(folder, "s"))
	require.NoError(t, err)
	calls, dropped = make(recorder, 1), make(chan error, 1)
	served := make(chan error)
	offer := Export{Do: calls.do, SizeBytes: 1 << 30, BlockBytes: 4, Dropped: func(err error) {
		select {
		case dropped <- err:
		case <-t.Context().Done():
		}
	}}
	for _, change := range changes {
		change(&offer)
	}
	go func() { served <- Serve(t.Context(), listener, offer) }()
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
	export      = "0000000040000000 016d"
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
		{"0000 0000", "0000000000000008 00000004", "00", "61626364", "read 8 4 false 61626364"},
		{"0001 0001", "0000000000000004 00000004 01020304", "00", "", "write 4 4 true 01020304"},
		{"0000 0003", "0000000000000000 00000000", "00", "", "flush 0 0 false"},
		{"0000 0004", "0000000000000000 40000000", "00", "", "trim 0 1073741824 false"},
		{"0003 0006", "000000003ffffffc 00000004", "00", "", "zero 1073741820 4 true"},
		{"0000 0000", "0000000000000100 00000004", "05", "", "read 256 4 false 61626364"},
		{"0000 0006", "0000000000000200 00000004", "1c", "", "zero 512 4 false"},
		{"0000 0001", "0000000040000000 00000004 01020304", "1c", "", ""},
		{"0000 0000", "fffffffffffffffc 00000008", "16", "", ""},
		{"0000 0000", "0000000000000002 00000004", "16", "", ""},
		{"0000 0000", "0000000000000000 02000004", "16", "", ""},
		{"0000 0001", "0000000000000002 00000004 01020304", "16", "", ""},
		{"0000 0001", "0000000000000000 00000000", "00", "", ""},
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
	} {
		dial().exchange(message, "")
		assert.ErrorContains(t, <-dropped, reason)
	}
	assert.Empty(t, calls)
}

const (
	readAtEight = "25609513 0000 0000" + cookie + "0000000000000008 00000004"
	success     = "67446698 00000000" + cookie
	invalid     = "67446698 00000016" + cookie
)

func TestRequestsInFlightAreOneBatch(t *testing.T) {
	batches := make(chan int, 1)
	dial, _, _ := serve(t, func(e *Export) {
		e.Do = func(requests []Request) {
			for i := range requests {
				copy(requests[i].Data, []byte{byte(i), 1, 2, 3})
			}
			batches <- len(requests)
		}
	})
	p := dial()
	p.exchange(byName, export)
	unaligned, goodbye := "25609513 0000 0000"+cookie+"0000000000000001 00000004", "25609513 0000 0002"+cookie+"0000000000000000 00000000"
	p.exchange(readAtEight+unaligned+readAtEight+goodbye, success+"00010203"+invalid+success+"01010203")
	assert.Equal(t, 2, <-batches)
}

func TestAWriteOverTheLimitIsSkipped(t *testing.T) {
	refused := make(chan error, 1)
	dial, calls, _ := serve(t, func(e *Export) { e.Refused = func(err error) { refused <- err } })
	p := dial()
	p.exchange(byName+"25609513 0000 0001"+cookie+"0000000000000000 02000004", export)
	_, err := p.Write(make([]byte, MaxPayloadBytes+4))
	require.NoError(t, err)
	p.exchange(readAtEight, invalid+success+"61626364")
	assert.Equal(t, "read 8 4 false 61626364", <-calls)
	assert.ErrorContains(t, <-refused, "over the limit")
}

func TestWhatIsNotOfferedIsRefused(t *testing.T) {
	dial, calls, _ := serve(t, func(e *Export) { e.NoTrim, e.NoZero = true, true })
	p := dial()
	p.exchange(byName, "0000000040000000 010d")
	p.exchange("25609513 0000 0004"+cookie+"0000000000000000 00000004", invalid)
	p.exchange("25609513 0000 0006"+cookie+"0000000000000000 00000004", invalid)
	assert.Empty(t, calls)
}

func TestStalledClientsHoldUpNoOther(t *testing.T) {
	dial, calls, dropped := serve(t)
	dial()
	midWrite, deaf := dial(), dial()
	midWrite.exchange(byName+"25609513 0000 0001"+cookie+"0000000000000000 00000008 01020304", export)
	deaf.exchange(byName+"25609513 0000 0000"+cookie+"0000000000000000 02000000", export)
	assert.Equal(t, "read 0 33554432 false 61626364", <-calls)

	dial().exchange(byName+readAtEight, export+success+"61626364")
	assert.Equal(t, "read 8 4 false 61626364", <-calls)

	require.NoError(t, midWrite.Close())
	assert.ErrorIs(t, <-dropped, io.ErrUnexpectedEOF)
	require.NoError(t, deaf.Close())
	assert.Error(t, <-dropped)
	assert.Empty(t, calls, "half a write is no write")
}

func TestClientsPastTheLimitAreTurnedAway(t *testing.T) {
	dial, _, dropped := serve(t)
	var last peer
	for range MaxClients {
		last = dial()
		last.exchange(byName, export)
	}
	extra, err := net.Dial("unix", last.RemoteAddr().String())
	require.NoError(t, err)
	defer extra.Close()
	assert.ErrorContains(t, <-dropped, "connected already")

	last.exchange(strings.Repeat("00", requestBytes), "")
	assert.ErrorContains(t, <-dropped, "magic")
	dial().exchange(byName, export)
}
