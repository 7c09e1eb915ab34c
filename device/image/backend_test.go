package image

import (
	"bytes"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/nvme"
)

// fakeFile has a cache that a power cut loses. A sync covers only what was written before it began.
type fakeFile struct {
	sync.Mutex
	cached, durable []byte
	isCold          bool
	// Each call of a named method is counted, takes its delay, and then fails if it has a failure.
	calls    map[string]int
	delays   map[string]time.Duration
	failures map[string]error
}

func (f *fakeFile) call(method string, effect func()) error {
	f.Lock()
	f.calls[method]++
	delay, err := f.delays[method], f.failures[method]
	f.Unlock()
	time.Sleep(delay)
	f.Lock()
	defer f.Unlock()
	if err == nil {
		effect()
	}
	return err
}

func (f *fakeFile) readCached(into [][]byte, offset int64) bool {
	return f.call("readCached", func() {
		if !f.isCold {
			f.scatter(into, offset)
		}
	}) == nil && !f.isCold
}

func (f *fakeFile) read(into [][]byte, offset int64) error {
	return f.call("read", func() { f.scatter(into, offset) })
}

func (f *fakeFile) scatter(into [][]byte, offset int64) {
	for _, part := range into {
		offset += int64(copy(part, f.cached[offset:]))
	}
}

func (f *fakeFile) write(from [][]byte, offset int64) error {
	return f.call("write", func() { copy(f.cached[offset:], bytes.Join(from, nil)) })
}

func (f *fakeFile) zero(offset, length int64) error {
	return f.call("zero", func() { clear(f.cached[offset:][:length]) })
}

func (f *fakeFile) sync() error {
	f.Lock()
	covered := slices.Clone(f.cached)
	f.Unlock()
	return f.call("sync", func() { f.durable = covered })
}

func (f *fakeFile) close() error { return f.call("close", func() {}) }

// fakeHost is a host whose device has a fakeFile, in the fake time of synctest.
type fakeHost struct {
	*host
	file     *fakeFile
	reported []error
}

func withFakeFile(t *testing.T, test func(*testing.T, *fakeHost)) {
	const sizeBytes = 512 * page
	synctest.Test(t, func(t *testing.T) {
		h := &fakeHost{file: &fakeFile{
			cached: make([]byte, sizeBytes), durable: make([]byte, sizeBytes),
			calls: map[string]int{}, delays: map[string]time.Duration{}, failures: map[string]error{},
		}}
		d, err := newDevice(h.file, "disk", sizeBytes, Config{BlockBytes: page, OnError: func(err error) { h.reported = append(h.reported, err) }})
		require.NoError(t, err)
		defer d.Close()
		h.host = newHost(t, d)
		test(t, h)
	})
}

// after lets time pass, and returns the commands that have completed.
func (h *fakeHost) after(delay time.Duration) []nvme.CommandID {
	time.Sleep(delay)
	synctest.Wait()
	return h.completed()
}

func (h *fakeHost) durableAt(lba int) byte {
	h.file.Lock()
	defer h.file.Unlock()
	return h.file.durable[lba*page]
}

type ids = []nvme.CommandID

func TestConformsThroughPowerCuts(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		h.file.isCold = true
		h.file.delays["read"], h.file.delays["write"], h.file.delays["sync"] = 3*time.Millisecond, 2*time.Millisecond, time.Millisecond
		report, err := devicetest.Run(h.device, device.SystemClock(), devicetest.Options{
			Window:   devicetest.Window{Blocks: 512},
			PowerCut: func() { copy(h.file.cached, h.file.durable) },
		})
		require.NoError(t, err)
		require.NoError(t, report.Err())
		assert.Regexp(t, `conforms +flush-survives-power-cut\nconforms +fua-survives-power-cut`, report)
	})
}

func TestFlushesShareTheNextSyncAndNeverOneThatHasBegun(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		h.file.delays["sync"] = time.Second
		h.succeed(h.write(0, 0, 'a'))
		h.Submit(h.flush(1))
		assert.Empty(t, h.after(time.Second/2))

		h.succeed(h.write(0, 1, 'b'), h.read(0, 0)) // the sync holds up neither
		h.Submit(h.flush(2))
		h.Submit(withFUA(h.write(3, 2, 'c')))
		h.Submit(h.flush(4))
		assert.Equal(t, ids{1}, h.after(time.Second/2))
		assert.Equal(t, []byte{'a', 0}, []byte{h.durableAt(0), h.durableAt(1)})

		assert.Equal(t, ids{2, 3, 4}, h.after(time.Second))
		assert.Equal(t, []byte("bc"), []byte{h.durableAt(1), h.durableAt(2)})
		assert.Equal(t, 2, h.file.calls["sync"])
	})
}

func TestWhatMakesAChangeDurable(t *testing.T) {
	turnCacheOff := func(h *fakeHost) {
		var command nvme.Command
		command.SetOpcode(nvme.AdminSetFeatures)
		command.SetDword(10, 0x06)
		_, err := h.Admin(command, nil)
		require.NoError(h.t, err)
		h.after(time.Minute)
	}
	for name, c := range map[string]struct {
		do   func(*fakeHost)
		want byte
	}{
		"not a plain write":     {func(h *fakeHost) { h.succeed(h.write(0, 0, 'c')) }, 'a'},
		"a read with FUA":       {func(h *fakeHost) { h.succeed(withFUA(h.read(0, 0))) }, 'b'},
		"zeroes with FUA":       {func(h *fakeHost) { h.succeed(withFUA(h.command(0, nvme.OpWriteZeroes, 0))) }, 0},
		"Close":                 {func(h *fakeHost) { require.NoError(h.t, h.device.Close()) }, 'b'},
		"turning caching off":   {turnCacheOff, 'b'},
		"a write with no cache": {func(h *fakeHost) { turnCacheOff(h); h.succeed(h.write(0, 0, 'c')) }, 'c'},
		"a shutdown": {func(h *fakeHost) {
			const shutDownNormally, shutDown = 1 << 14, 2 << 2
			h.device.WriteRegister(nvme.RegCC, h.device.ReadRegister(nvme.RegCC)|shutDownNormally)
			for h.device.ReadRegister(nvme.RegCSTS)&shutDown == 0 {
				time.Sleep(time.Second / 10)
			}
		}, 'b'},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeFile(t, func(t *testing.T, h *fakeHost) {
				h.file.delays["sync"], h.file.delays["zero"] = time.Second, time.Second
				h.succeed(withFUA(h.write(0, 0, 'a')), h.write(1, 0, 'b'))
				c.do(h)
				assert.Equal(t, c.want, h.durableAt(0))
			})
		})
	}
}

func TestNothingSucceedsAfterAFailedSync(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		h.file.failures["sync"] = syscall.EIO
		assert.Equal(t, nvme.StatusWriteFault, h.run(h.flush(0)))
		clear(h.file.failures)
		require.NoError(t, h.Disable())
		require.NoError(t, h.Enable())

		assert.Equal(t, nvme.StatusWriteFault, h.run(h.flush(0)))
		assert.Equal(t, nvme.StatusWriteFault, h.run(h.write(0, 0, 'a')))
		assert.Equal(t, nvme.StatusUnrecoveredRead, h.run(h.read(0, 0)))
		assert.ErrorIs(t, h.device.Close(), syscall.EIO)
		require.Len(t, h.reported, 1)
		assert.EqualError(t, h.reported[0], "image disk: syncing: "+syscall.EIO.Error())
	})
}

func TestOtherErrorsFailOneCommand(t *testing.T) {
	for _, c := range []struct {
		opcode nvme.Opcode
		method string
		err    error
		want   nvme.Status
	}{
		{nvme.OpWrite, "write", syscall.ENOSPC, nvme.StatusCapacityExceeded},
		{nvme.OpWrite, "write", syscall.EDQUOT, nvme.StatusCapacityExceeded},
		{nvme.OpWriteZeroes, "zero", syscall.ENOSPC, nvme.StatusCapacityExceeded},
		{nvme.OpWrite, "write", syscall.EIO, nvme.StatusWriteFault},
		{nvme.OpRead, "read", syscall.EIO, nvme.StatusUnrecoveredRead},
	} {
		withFakeFile(t, func(t *testing.T, h *fakeHost) {
			h.file.isCold, h.file.failures[c.method] = true, c.err
			assert.Equal(t, c.want, h.run(withFUA(h.command(0, c.opcode, 2))))
			require.Len(t, h.reported, 1)
			assert.ErrorIs(t, h.reported[0], c.err)
			assert.ErrorContains(t, h.reported[0], "4096 bytes at offset 8192")
			clear(h.file.failures)
			h.succeed(h.command(0, c.opcode, 2), h.flush(0))
		})
	}
}

func TestSlowWorkLeavesTheDoorbellAndIsBounded(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		h.file.isCold, h.file.delays["read"] = true, time.Second
		began := time.Now()
		for id := range nvme.CommandID(depth) {
			h.Submit(h.read(id, 0))
		}
		assert.Zero(t, time.Since(began))
		assert.Len(t, h.after(time.Second), maxWorkers)
		assert.Len(t, h.after(time.Second), depth-maxWorkers)
	})
}

func TestWritesLeaveTheDoorbellWhileTheyMightWait(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		const delay = 2 * slowCall
		h.file.delays["write"], h.file.delays["zero"] = delay, delay
		isInline := func() bool {
			began := time.Now()
			h.Submit(h.write(0, 0, 'a'))
			took := time.Since(began)
			assert.Contains(t, h.after(delay), nvme.CommandID(0))
			return took > 0
		}
		h.Submit(h.command(1, nvme.OpWriteZeroes, 9))
		assert.False(t, isInline(), "while a hole is punched")
		assert.True(t, isInline())
		assert.False(t, isInline(), "after a slow write")
		time.Sleep(delay * slowCallPenalty)
		assert.True(t, isInline())
	})
}

func TestOnlyOneSlowMissHoldsUpTheDoorbell(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		h.file.isCold, h.file.delays["readCached"] = true, time.Second
		h.succeed(h.read(0, 0), h.read(0, 1), h.read(0, 2))
		assert.Equal(t, map[string]int{"readCached": 1, "read": 3}, h.file.calls)
	})
}

func TestTheHostWaitsForWorkersBeforeItHasItsMemoryBack(t *testing.T) {
	for name, end := range map[string]func(*fakeHost) error{
		"a reset": func(h *fakeHost) error { return h.Disable() },
		"Close":   func(h *fakeHost) error { return h.device.Close() },
		"deleting the queue": func(h *fakeHost) error {
			var command nvme.Command // opcode 0
			command.SetDword(10, 1)
			completion, err := h.Admin(command, nil)
			assert.Equal(h.t, nvme.StatusSuccess, completion.Status())
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeFile(t, func(t *testing.T, h *fakeHost) {
				h.file.isCold, h.file.delays["read"] = true, 20*time.Second
				h.Submit(h.read(0, 0))
				require.NoError(t, end(h))
				copy(h.page(0), filled('x'))
				time.Sleep(time.Minute)
				assert.True(t, bytes.Equal(filled('x'), h.page(0)))
			})
		})
	}
}

func TestAResetFailsWhileStorageHangs(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		h.file.delays["sync"] = 100 * time.Second
		h.Submit(h.flush(0))
		assert.ErrorContains(t, h.Disable(), "reset failed")
		assert.NoError(t, h.Disable())
	})
}

func TestAClosedDeviceIsGone(t *testing.T) {
	withFakeFile(t, func(t *testing.T, h *fakeHost) {
		require.NoError(t, h.device.Close())
		require.NoError(t, h.device.Close())
		h.Submit(h.write(0, 0, 'a'))
		assert.Empty(t, h.after(time.Second))
		assert.True(t, h.Fatal())
		_, err := h.device.Map(device.NewPages(1), device.Read)
		assert.ErrorContains(t, err, "closed")
		assert.Equal(t, map[string]int{"sync": 1, "close": 1}, h.file.calls)
	})
}
