//go:build linux

package vm

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/nbd"
)

// stream encodes frames, each given as its kind and then its payload.
func stream(frames ...string) []byte {
	var encoded bytes.Buffer
	w := frameWriter{to: &encoded}
	for _, frame := range frames {
		_ = w.send(frameKind(frame[0]), []byte(frame[1:]))
	}
	return encoded.Bytes()
}

func receive(encoded []byte, allowCut bool) (Result, error) {
	r := receiver{config: Config{Commands: make([]Command, 1), AllowCut: allowCut}, heard: func() {}, started: func() {}, cut: func() {}}
	err := r.receive(bytes.NewReader(encoded))
	return r.Result, err
}

func TestOnlyAWholeStreamIsAccepted(t *testing.T) {
	const (
		start, stdout, exit = string(frameStart), string(frameStdout), string(frameExit)
		file, data, end     = string(frameFile), string(frameFileData), string(frameFileEnd)
		cut, done           = string(frameCut), string(frameDone)
	)
	whole := stream(start, stdout+"hi", file+"a", data+"old", end, file+"a", data+"n", data+"ew", end, exit+"\x03", done)
	result, err := receive(whole, false)
	require.NoError(t, err)
	assert.Equal(t, Result{Outputs: []Output{{Stdout: []byte("hi"), ExitStatus: 3}}, Files: []File{{"a", []byte("new")}}}, result)

	bad := [][]byte{
		stream(done), stream(start, done), stream(stdout + "x"), stream(start, exit+"\x00", start), stream(start, cut),
		stream(start, file+"../a", end, exit+"\x00", done), stream(start, file+"a", exit+"\x00", done),
		slices.Concat(whole[:len(stream(start))], whole[len(stream(start, stdout+"hi")):]),
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		bad = append(bad, whole[:i], flipped)
	}
	for _, encoded := range bad {
		_, err := receive(encoded, false)
		assert.Error(t, err, "%q", encoded)
	}

	torn := stream(start, stdout+"a", cut, stdout+"b", stdout+"c")
	result, err = receive(torn[:len(torn)-1], true)
	require.NoError(t, err)
	assert.Equal(t, Result{Outputs: []Output{{Stdout: []byte("ab"), ExitStatus: Interrupted}}, Cut: true}, result)

	result, err = receive(stream(start, file+"a", data+"whole", end, file+"a", data+"ha"), false)
	require.Error(t, err)
	assert.Equal(t, []File{{"a", []byte("whole")}}, result.Files, "half a file replaces nothing")
}

func TestParseTrace(t *testing.T) {
	trace, err := parseTrace(strings.NewReader(`pci_nvme_mmio_start_success setting controller enable bit succeeded
pci_nvme_io_cmd cid 3 nsid 0x2 sqid 1 opc 0x9 opname 'NVME_NVM_CMD_DSM'
pci_nvme_dsm nr 2 attr 0x4
pci_nvme_dsm_deallocate slba 16 nlb 8
12@34.000056:pci_nvme_io_cmd cid 32 nsid 0x1 sqid 1 opc 0x1 opname 'NVME_NVM_CMD_WRITE'
pci_nvme_write cid 32 opname 'NVME_NVM_CMD_WRITE' nsid 1 nlb 16 count 8192 lba 0x10001ffff
pci_nvme_dsm_deallocate slba 99 nlb 1
pci_nvme_enqueue_req_completion cid 3 cqid 0 dw0 0x0 dw1 0x0 status 0x0
pci_nvme_enqueue_req_completion cid 32 cqid 1 dw0 0x0 dw1 0x0 status 0x4080
something_else 1
vtd_dmar_fault sid 0x89 fault 5 addr 0x10a000 write 1
pci_nvme_io_cmd cid 4 ns`))
	require.NoError(t, err)
	assert.Equal(t, Trace{
		Commands: []TracedCommand{
			{1, 2, 1, 3, nvme.OpDatasetManagement, []Extent{{16, 8}, {99, 1}}, false, 0},
			{1, 1, 1, 32, nvme.OpWrite, []Extent{{0x10001ffff, 16}}, true, nvme.StatusLBARange},
		},
		Faults: []DMAFault{{"0000:00:11.1", 0x10a000, true}},
	}, trace)

	_, err = parseTrace(strings.NewReader("\npci_nvme_read cid 9 nlb 8\n"))
	assert.ErrorContains(t, err, "line 2: pci_nvme_read has no number for lba")
}

func TestNoRangeIsLostWhenDiscardsRunAtOnce(t *testing.T) {
	trace, err := parseTrace(strings.NewReader(`pci_nvme_io_cmd cid 1 nsid 0x1 sqid 1 opc 0x9
pci_nvme_dsm nr 2
pci_nvme_dsm_deallocate slba 10 nlb 1
pci_nvme_io_cmd cid 2 nsid 0x1 sqid 1 opc 0x9
pci_nvme_dsm nr 2
pci_nvme_dsm_deallocate slba 20 nlb 1
pci_nvme_dsm_deallocate slba 11 nlb 1
pci_nvme_enqueue_req_completion cid 1 cqid 1 status 0x0
pci_nvme_dsm_deallocate slba 21 nlb 1
`))
	require.NoError(t, err)
	assert.ElementsMatch(t, []Extent{{10, 1}, {11, 1}, {20, 1}, {21, 1}}, slices.Concat(trace.Commands[0].Extents, trace.Commands[1].Extents))
}

func TestVolatileImageKeepsExactlyWhatIsDurable(t *testing.T) {
	const size = 64
	file, err := os.Create(filepath.Join(t.TempDir(), "image"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(size))
	random, image := rand.New(rand.NewPCG(1, 1)), &volatileImage{file: file, used: new(atomic.Bool)}
	do := func(requests ...nbd.Request) {
		image.do(requests)
		require.NoError(t, requests[0].Err)
	}
	var visible, durable [size]byte
	for step := range 2000 {
		offset, fua := random.Int64N(size), random.IntN(4) == 0
		data := make([]byte, 1+random.Int64N(size-offset))
		switch random.IntN(8) {
		case 0:
			do(nbd.Request{Command: nbd.Flush})
			durable, data = visible, nil
		case 1:
			image = &volatileImage{file: file, used: new(atomic.Bool)}
			visible, data = durable, nil
		case 2:
			do(nbd.Request{Command: nbd.Trim, Offset: offset, Length: int64(len(data)), Durable: fua})
		default:
			for i := range data {
				data[i] = byte(step + i)
			}
			do(nbd.Request{Command: nbd.Write, Offset: offset, Length: int64(len(data)), Durable: fua, Data: data})
		}
		copy(visible[offset:], data)
		if fua {
			copy(durable[offset:], data)
		}
		from := random.Int64N(size)
		got := make([]byte, size-from)
		do(nbd.Request{Command: nbd.Read, Offset: from, Length: size - from, Data: got})
		require.Equal(t, visible[from:], got, "step %d", step)
	}
}

func TestBadDrivesAreRefusedAndNoImageIsChanged(t *testing.T) {
	folder := t.TempDir()
	image := filepath.Join(folder, "image")
	require.NoError(t, os.WriteFile(image, []byte("precious"), 0o644))
	waits := InjectedError{Opcode: nvme.OpRead, After: 1}
	for reason, drive := range map[string]Drive{
		"either an image or a socket": {},
		"not a regular file":          {Image: folder},
		"has 8 bytes, not the 512":    {Image: image, Blocks: 1},
		"no such file":                {Image: image + "2"},
		"512 or 4096":                 {Image: image, BlockBytes: 520},
		"printable":                   {Image: image, Serial: "a\n"},
		"can be volatile":             {Socket: image, Volatile: true},
		"read, write or flush":        {Image: image, Errors: []InjectedError{{Opcode: nvme.OpCopy}}},
		"an id of its own":            {Image: image, MoreNamespaces: []Drive{{Image: image, Namespace: 1}}},
		"namespace 2: give either":    {Image: image, MoreNamespaces: []Drive{{Namespace: 2}}},
		"only one injected error":     {Image: image, Errors: []InjectedError{waits, waits}},
	} {
		assert.ErrorContains(t, new(machine).addDrive(0, drive), reason)
	}
	kept, err := os.ReadFile(image)
	require.NoError(t, err)
	assert.Equal(t, "precious", string(kept))
}

func TestInputFilesStayInTheirFolder(t *testing.T) {
	for _, files := range [][]File{{{Name: "../init"}}, {{Name: "/a"}}, {{Name: "."}}, {{Name: "a"}, {Name: "a/b"}}} {
		_, err := buildInitramfs(Config{Files: files}, nil)
		assert.ErrorContains(t, err, "clean relative path")
	}
}

func TestWhatIsMissingComesWithItsCommand(t *testing.T) {
	var missing *MissingError
	folder := t.TempDir()
	t.Setenv(KernelVariable, folder)
	_, err := findKernel("", nil)
	require.ErrorAs(t, err, &missing)
	assert.Contains(t, missing.Command, "cd '"+folder+"' && apt-get download")

	t.Setenv("PATH", folder)
	_, err = Run(t.Context(), Config{})
	require.ErrorAs(t, err, &missing)
	assert.Regexp(t, "apt-get install qemu-system-x86|needs Linux on amd64", err.Error())
}

// packedSample is the output of xz --check=crc32 --x86 --lzma2 --threads=1, as a kernel's payload is.
func packedSample(t *testing.T) []byte {
	packed, err := os.ReadFile("testdata/branches.xz")
	require.NoError(t, err)
	return packed
}

func TestCompressedModules(t *testing.T) {
	path := filepath.Join(t.TempDir(), "vfio-pci.ko")
	for _, suffix := range []string{".xz", ".zst"} {
		require.NoError(t, os.WriteFile(path+suffix, packedSample(t), 0o644))
	}
	image, err := readModule(path + ".xz")
	require.NoError(t, err)
	assert.Len(t, image, 4096)
	_, err = readModule(path + ".zst")
	assert.ErrorContains(t, err, "compressed as .zst")
}

func TestAKernelsPayloadIsUnpacked(t *testing.T) {
	packed := append(packedSample(t), "the rest of the file"...)
	image, err := unpackXZ(packed)
	require.NoError(t, err, "the checksum is xz's own")
	assert.Len(t, image, 4096)

	packed[len(packed)/2]++
	_, err = unpackXZ(packed)
	assert.Error(t, err)
	_, err = unpackKernel(packed)
	assert.ErrorContains(t, err, "not a bzImage")
}

func TestTheHostIsNotAGuest(t *testing.T) {
	t.Setenv(guestVariable, "1")
	assert.False(t, InGuest())
	assert.Error(t, RequestCut())
}
