package image

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/testenv"
)

const imagePages = 256

var imageConfig = Config{BlockBytes: page, SizeBytes: imagePages * page}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "disk") }

func mustOpen(t testing.TB, path string, config Config) *Device {
	d, err := Open(path, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func contents(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func allocatedBytes(t *testing.T, path string) int64 {
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(path, &stat))
	return stat.Blocks * 512
}

func TestConforms(t *testing.T) {
	for _, blockBytes := range []int{512, 4096} {
		d := mustOpen(t, newPath(t), Config{BlockBytes: blockBytes, SizeBytes: 8 << 20})
		report, err := devicetest.Run(d, device.SystemClock(), devicetest.Options{Window: devicetest.Window{Blocks: nvme.Blocks(8 << 20 / blockBytes)}})
		require.NoError(t, err)
		assert.NoError(t, report.Err())
		assert.NotContains(t, report.String(), "differs")
		assert.EqualValues(t, 1<<20/blockBytes, report.Geometry.MaxTransfer)
	}
}

func TestANewImageIsSparsePrivateAndRaw(t *testing.T) {
	const lba = 1<<20 + 3 // past 4 GiB
	path := newPath(t)
	h := newHost(t, mustOpen(t, path, Config{BlockBytes: page, SizeBytes: 5 << 30}))
	h.succeed(h.write(0, lba, 'a'))
	require.NoError(t, h.device.Close())

	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Less(t, allocatedBytes(t, path), int64(1<<20))
	around := make([]byte, page+2)
	_, err = file.ReadAt(around, lba*page-1)
	require.NoError(t, err)
	assert.Equal(t, slices.Concat([]byte{0}, filled('a'), []byte{0}), around)
	names, _ := os.ReadDir(filepath.Dir(path))
	assert.Len(t, names, 1)

	h = newHost(t, mustOpen(t, path, Config{BlockBytes: page}))
	assert.EqualValues(t, 5<<30/page, h.Geometry().Capacity)
	h.succeed(h.read(0, lba))
	assert.Equal(t, filled('a'), h.page(0))
}

func TestCreatesThroughALink(t *testing.T) {
	link, target := newPath(t), newPath(t)
	require.NoError(t, os.Symlink(target, link))
	mustOpen(t, link, imageConfig)
	assert.Len(t, contents(t, target), imagePages*page)
}

func TestOpenRefuses(t *testing.T) {
	t.Chdir(t.TempDir())
	odd := bytes.Repeat([]byte{'x'}, 1536)
	require.NoError(t, os.WriteFile("odd", odd, 0o600))
	require.NoError(t, os.WriteFile("empty", nil, 0o600))
	require.NoError(t, syscall.Mkfifo("pipe", 0o600))
	for _, c := range []struct {
		path   string
		config Config
		want   string
	}{
		{"", imageConfig, "the path is empty"},
		{"new", Config{}, "does not exist; give a size"},
		{"new", Config{SizeBytes: -512}, "-512 bytes is not a positive number"},
		{"new", Config{SizeBytes: 1000}, "whole 512-byte blocks"},
		{"new", Config{BlockBytes: 520, SizeBytes: 520}, "a block cannot have 520 bytes"},
		{"new", Config{SizeBytes: 1 << 62}, "that an image can have"},
		{"new/", imageConfig, "folder"},
		{"no/new", imageConfig, "no such file"},
		{"odd/new", imageConfig, "not a directory"},
		{"odd", Config{SizeBytes: 512}, "it has 1536 bytes, not the 512 asked for"},
		{"odd", Config{SizeBytes: 2048}, "it has 1536 bytes, not the 2048 asked for"},
		{"odd", Config{BlockBytes: 1024}, "its 1536 bytes are not whole 1024-byte blocks"},
		{"empty", imageConfig, "it is empty"},
		{".", imageConfig, "it is a folder"},
		{"pipe", imageConfig, "it is a pipe"},
	} {
		_, err := Open(c.path, c.config)
		assert.ErrorContains(t, err, "image "+c.path+": ")
		assert.ErrorContains(t, err, c.want)
	}
	assert.Equal(t, "a device", kindOf(os.ModeDevice|os.ModeCharDevice))
	names, _ := filepath.Glob("*")
	assert.Equal(t, []string{"empty", "odd", "pipe"}, names)
	assert.Equal(t, odd, contents(t, "odd"))
	mustOpen(t, "odd", Config{}) // no refusal has kept the lock
}

func TestOnlyOneOfManyOpenersGetsANewImage(t *testing.T) {
	const openers = 4
	path, opened := newPath(t), make(chan *Device)
	for range openers {
		go func() {
			d, err := Open(path, imageConfig)
			if err != nil {
				assert.ErrorContains(t, err, "it is in use")
			}
			opened <- d
		}()
	}
	var winners []*Device
	for range openers {
		if d := <-opened; d != nil {
			winners = append(winners, d)
		}
	}
	require.Len(t, winners, 1)
	require.NoError(t, winners[0].Close())
	mustOpen(t, path, imageConfig)
}

func TestQEMUAndTheDeviceRefuseEachOther(t *testing.T) {
	program, path := testenv.NeedProgram(t, "qemu-io"), newPath(t)
	d := mustOpen(t, path, imageConfig)
	output, err := exec.Command(program, "-f", "raw", "-c", "write 0 512", path).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "lock")
	require.NoError(t, d.Close())

	qemu := exec.Command(program, "-f", "raw", path)
	input, _ := qemu.StdinPipe()
	prompt, _ := qemu.StdoutPipe()
	require.NoError(t, qemu.Start())
	_, err = bufio.NewReader(prompt).ReadString('>')
	require.NoError(t, err)
	_, err = Open(path, imageConfig)
	assert.ErrorContains(t, err, "it is in use")
	require.NoError(t, input.Close())
	require.NoError(t, qemu.Wait())
}

func TestATruncatedFileGivesErrorsAndNeverGrowsBack(t *testing.T) {
	for _, opcode := range []nvme.Opcode{nvme.OpRead, nvme.OpWrite, nvme.OpWriteZeroes, nvme.OpFlush} {
		path, config := newPath(t), imageConfig
		var reported error
		config.OnError = func(err error) { reported = err }
		h := newHost(t, mustOpen(t, path, config))
		h.succeed(h.write(0, 1, 'a'))
		require.NoError(t, os.Truncate(path, page+100))

		assert.NotEqual(t, nvme.StatusSuccess, h.run(h.command(0, opcode, 1)))
		assert.ErrorContains(t, reported, "truncated")
		assert.Len(t, contents(t, path), page+100)
		require.NoError(t, os.Truncate(path, config.SizeBytes))
		assert.Equal(t, nvme.StatusUnrecoveredRead, h.run(h.read(0, 1)))
	}
}

func TestADiscardFreesItsRangesAndNoOthers(t *testing.T) {
	path := newPath(t)
	want := bytes.Repeat(filled('a'), imagePages)
	require.NoError(t, os.WriteFile(path, want, 0o600))
	h := newHost(t, mustOpen(t, path, imageConfig))
	h.succeed(h.discard(0, nvme.Range{LBA: 1, Blocks: 2}, nvme.Range{LBA: 4}, nvme.Range{LBA: 56, Blocks: 200}), h.flush(0))
	assert.Equal(t, nvme.StatusLBARange, h.run(h.discard(0, nvme.Range{Blocks: 1}, nvme.Range{LBA: imagePages, Blocks: 1})))
	hint := h.discard(0, nvme.Range{Blocks: 1})
	hint.SetDeallocate(false)
	h.succeed(hint)

	clear(want[page : 3*page])
	clear(want[56*page:])
	assert.True(t, bytes.Equal(want, contents(t, path)))
	assert.Less(t, allocatedBytes(t, path), int64(imagePages*page/2))
}

func TestVectorsJoinNeighboursAndResume(t *testing.T) {
	memory := device.NewPages(3)
	vectors, length := appendVectors(nil, [][]byte{memory[2*page:], memory[:page], memory[page : page+10]}, page-1)
	assert.Equal(t, page+11, length)
	require.Len(t, vectors, 2)
	assert.Same(t, &memory[3*page-1], vectors[0].Base)
	assert.Same(t, &memory[0], vectors[1].Base)
	assert.EqualValues(t, page+10, vectors[1].Len)
}

// TestAFullQueueOfEverything is also for the race detector. Each id has a block of its own.
func TestAFullQueueOfEverything(t *testing.T) {
	h := newHost(t, mustOpen(t, newPath(t), imageConfig))
	random := rand.New(rand.NewPCG(1, 2))
	var want [depth]byte
	var isRead [depth]bool
	start := func(id nvme.CommandID) {
		lba, kind := nvme.LBA(id), random.IntN(10)
		switch isRead[id] = kind > 4; kind {
		case 0:
			h.Submit(h.flush(id))
		case 1:
			want[id] = 0
			h.Submit(h.discard(id, nvme.Range{LBA: lba, Blocks: 1}))
		case 2, 3, 4:
			want[id]++
			command := h.write(id, lba, want[id])
			command.SetFUA(kind == 2)
			h.Submit(command)
		default:
			copy(h.page(id), filled(^want[id]))
			h.Submit(h.read(id, lba))
		}
	}
	for id := range nvme.CommandID(depth) {
		start(id)
	}
	for range testenv.Scale(1000, 20_000) {
		completion := h.next()
		id := completion.ID()
		require.Equal(t, nvme.StatusSuccess, completion.Status())
		require.True(t, !isRead[id] || bytes.Equal(filled(want[id]), h.page(id)))
		start(id)
	}
}

func TestACachedReadCompletesAtItsDoorbellWithNoAllocation(t *testing.T) {
	h := newHost(t, mustOpen(t, newPath(t), imageConfig))
	h.succeed(h.write(0, 0, 'a'))
	if f := h.device.backend.file.(*file); !f.isInMemory {
		if _, err := unix.Preadv2(f.descriptor, [][]byte{h.page(1)}, 0, unix.RWF_NOWAIT); err != nil {
			t.Skipf("this file system cannot read without waiting: %v", err)
		}
	}
	read := h.read(0, 0)
	assert.Zero(t, testing.AllocsPerRun(2*maxDoorbellBytes/page, func() {
		h.Submit(read)
		if _, arrived := h.Poll(); !arrived {
			t.Fatal("the read has not completed")
		}
	}))
}

// BenchmarkCached keeps 32 commands of 4 KiB outstanding. It compares each kind with the bare system call.
func BenchmarkCached(b *testing.B) {
	const outstanding = 32
	for name, opcode := range map[string]nvme.Opcode{"read": nvme.OpRead, "write": nvme.OpWrite} {
		b.Run(name, func(b *testing.B) {
			h := newHost(b, mustOpen(b, newPath(b), imageConfig))
			var commands [outstanding]*nvme.Command
			for id := range nvme.CommandID(outstanding) {
				h.succeed(h.write(id, nvme.LBA(id), 'a'))
				commands[id] = h.command(id, opcode, nvme.LBA(id))
			}
			for _, command := range commands {
				h.Submit(command)
			}
			b.ReportAllocs()
			for b.Loop() {
				h.Submit(commands[h.next().ID()])
			}
			require.NoError(b, h.Disable())

			bare, descriptor, clock := unix.Pread, h.device.backend.file.(*file).descriptor, device.SystemClock()
			if opcode == nvme.OpWrite {
				bare = unix.Pwrite
			}
			for i := range b.N {
				if _, err := bare(descriptor, h.page(nvme.CommandID(i%outstanding)), int64(i%outstanding)*page); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(clock.Now()), "x-bare-call")
		})
	}
}
