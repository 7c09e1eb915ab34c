package nbd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startInto has an export hand each batch to the test.
func startInto(batches chan []*Call) func(*Export) {
	return func(e *Export) { e.Do, e.Start = nil, func(calls []*Call) { batches <- slices.Clone(calls) } }
}

func ask(command Command, cookie, offset, length int) string {
	return fmt.Sprintf("25609513 0000 %04x %016x %016x %08x", uint16(command), cookie, offset, length)
}

func answered(status status, cookie int) string {
	return fmt.Sprintf("67446698 %08x %016x", uint32(status), cookie)
}

func TestCallsAreAnsweredAsTheyFinish(t *testing.T) {
	batches := make(chan []*Call, 1)
	dial, _, _ := serve(t, startInto(batches))
	p := dial()
	p.exchange(byName, export)
	p.exchange(ask(Flush, 1, 0, 0)+ask(Read, 2, 1, 4)+ask(Read, 3, 8, 4), answered(statusInvalid, 2))
	calls := <-batches
	require.Len(t, calls, 2, "what arrives together is started together")
	copy(calls[1].Data, "abcd")
	calls[1].Finish()
	p.exchange("", answered(statusOK, 3)+"61626364")

	// Far more than the client may hold passes the flush.
	for i := range 2 * maxHeldBytes >> 20 {
		p.exchange(ask(Read, i, 0, 1<<20), "")
		read := (<-batches)[0]
		read.Err = io.ErrNoProgress
		read.Finish()
		p.exchange("", answered(statusIO, i))
	}
	calls[0].Finish()
	p.exchange("", answered(statusOK, 1))
}

func TestAClientHoldsBoundedMemory(t *testing.T) {
	for _, lengths := range [][]int{{4}, {4096, 100 << 10}, {1 << 20}, {MaxPayloadBytes, 8 << 20, 4}} {
		p, next := newCallPool(), 0
		for range 3 {
			var held []*Call
			heldBytes, isFull := 0, false
			for !isFull {
				next++
				call := p.take(lengths[next%len(lengths)], func() {
					isFull = true
					p.finish(held...)
					p.isDrained = true
					p.exchange(p.exchange(nil))
				})
				if isFull {
					p.abandon(call)
					break
				}
				held, heldBytes = append(held, call), heldBytes+cap(call.Data)
				require.LessOrEqual(t, len(held), maxCalls)
				spareBytes := 0
				for _, buffer := range slices.Concat(p.spare[:]...) {
					spareBytes += cap(buffer)
				}
				require.LessOrEqual(t, heldBytes+spareBytes, maxHeldBytes)
			}
			assert.Zero(t, p.taken+p.takenBytes+p.unfinished)
		}
	}
}

func TestRequestsPastTheBoundWaitTheirTurn(t *testing.T) {
	batches := make(chan []*Call, maxCalls)
	dial, _, _ := serve(t, startInto(batches))
	p := dial()
	p.exchange(byName+strings.Repeat(ask(Flush, 7, 0, 0), maxCalls+1), export)
	var calls []*Call
	for len(calls) < maxCalls {
		calls = append(calls, <-batches...)
	}
	require.Len(t, calls, maxCalls)
	for _, call := range calls {
		call.Finish()
	}
	(<-batches)[0].Finish()
	p.exchange("", strings.Repeat(answered(statusOK, 7), maxCalls+1))
}

func TestAClientThatVanishesIsDroppedOnceItsCallsEnd(t *testing.T) {
	batches := make(chan []*Call, 1)
	dial, _, dropped := serve(t, startInto(batches))
	gone := dial()
	gone.exchange(byName+ask(Write, 1, 0, 4)+"01020304", export)
	write := (<-batches)[0]
	require.NoError(t, gone.Close())

	other := dial()
	other.exchange(byName+ask(Write, 2, 0, 4)+"05060708", export)
	(<-batches)[0].Finish()
	other.exchange("", answered(statusOK, 2))
	assert.Empty(t, dropped)
	assert.Equal(t, []byte{1, 2, 3, 4}, write.Data)
	write.Finish()
	assert.Error(t, <-dropped)
}

func socketPath(t *testing.T) string {
	folder, err := os.MkdirTemp("", "nbd") // short enough for a socket
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(folder)) })
	return filepath.Join(folder, "s")
}

func TestTheEndAnswersWhatIsInFlight(t *testing.T) {
	for name, c := range map[string]struct {
		network string
		isDeaf  bool
	}{"on a socket": {"unix", false}, "over TCP": {"tcp", false}, "to a deaf client": {"unix", true}} {
		t.Run(name, func(t *testing.T) {
			const readBytes = 8 << 20
			batches, served := make(chan []*Call, 1), make(chan error)
			listener, err := net.Listen(c.network, map[string]string{"unix": socketPath(t), "tcp": "127.0.0.1:0"}[c.network])
			require.NoError(t, err)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			offer := Export{SizeBytes: 1 << 30, BlockBytes: 4, Linger: time.Hour}
			if c.isDeaf {
				offer.Linger = time.Millisecond
			}
			startInto(batches)(&offer)
			go func() { served <- Serve(ctx, listener, offer) }()
			connect := func() peer {
				conn, err := net.Dial(c.network, listener.Addr().String())
				require.NoError(t, err)
				t.Cleanup(func() { conn.Close() })
				p := peer{t, conn}
				p.exchange(byName, "4e42444d41474943 49484156454f5054 0003"+export)
				return p
			}
			busy, idle := connect(), connect()
			busy.exchange(ask(Read, 1, 0, readBytes), "")
			read := (<-batches)[0]

			stop()
			_, err = idle.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF)
			require.NoError(t, idle.Close())
			// The server does not get to this, or else it waits for the data.
			busy.exchange(ask(Write, 2, 0, 4), "")
			if read.Finish(); !c.isDeaf {
				busy.exchange("", answered(statusOK, 1))
				_, err = io.CopyN(io.Discard, busy.Conn, readBytes)
				require.NoError(t, errors.Join(err, busy.Close()))
			}
			assert.NoError(t, <-served)
		})
	}
}

func TestARequestAllocatesNothing(t *testing.T) {
	dial, _, _ := serve(t, func(e *Export) {
		e.Do, e.Start = nil, func(calls []*Call) {
			for _, call := range calls {
				call.Finish()
			}
		}
	})
	p := dial()
	p.exchange(byName, export)
	requests, replies := fromHex(t, ask(Write, 1, 0, 4)+"01020304"+ask(Read, 2, 0, 4096)), make([]byte, 2*replyBytes+4096)
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		_, _ = p.Write(requests)
		if _, err := io.ReadFull(p.Conn, replies); err != nil {
			t.Error(err)
		}
	}))
}

func TestOnlyADeadServersSocketIsReplaced(t *testing.T) {
	path := socketPath(t)
	first, err := ListenAgain(path)
	require.NoError(t, err)
	_, err = ListenAgain(path)
	require.ErrorContains(t, err, "a server that is running")

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	require.NoError(t, first.Close())
	_, err = Listen(path)
	require.ErrorContains(t, err, "exists")
	second, err := ListenAgain(path)
	require.NoError(t, err)
	require.NoError(t, second.Close())
	left, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Empty(t, left)

	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	_, err = ListenAgain(path)
	assert.ErrorContains(t, err, "is not a socket")
	assert.FileExists(t, path)
}
