package commitlog

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// fakeSectorBytes is small, so that a power cut tears single records.
const fakeSectorBytes = 32

// fakeFolder is a Directory in memory that fails the chosen call, and can lose power.
type fakeFolder struct {
	files map[string]*fakeFile
	// durable is the files as of the last Sync, and pending the creations and removals (a nil file) since.
	durable map[string]*fakeFile
	pending []fakeEntry

	// calls counts all calls, and changes those that are not reads. failAt counts calls from 1.
	calls, changes, failAt int
	// failLate makes the failing call take effect, wholly or in part.
	failLate bool
	// beforeCall, if set, runs before each call.
	beforeCall func()

	writes, syncs, handles int
	bytesRead, mostBytes   int64
}

type fakeEntry struct {
	name string
	file *fakeFile
}

// fakeFile has its contents at the last Sync and after each change since.
type fakeFile struct{ versions [][]byte }

func (f *fakeFile) data() []byte { return f.versions[len(f.versions)-1] }

func folderWith(contents map[string][]byte) *fakeFolder {
	d := &fakeFolder{files: map[string]*fakeFile{}}
	for name, data := range contents {
		d.files[name] = &fakeFile{[][]byte{slices.Clip(data)}}
	}
	d.durable = maps.Clone(d.files)
	return d
}

func (d *fakeFolder) contents() map[string][]byte {
	contents := map[string][]byte{}
	for name, file := range d.files {
		contents[name] = file.data()
	}
	return contents
}

func (d *fakeFolder) bytes() (total int64) {
	for _, file := range d.files {
		total += int64(len(file.data()))
	}
	return total
}

func (d *fakeFolder) read() error {
	if d.beforeCall != nil {
		d.beforeCall()
	}
	if d.calls++; d.calls == d.failAt {
		return syscall.ENOSPC
	}
	return nil
}

func (d *fakeFolder) change(effect func()) error {
	d.changes++
	err := d.read()
	if err == nil || d.failLate {
		effect()
	}
	d.mostBytes = max(d.mostBytes, d.bytes())
	return err
}

func (d *fakeFolder) List() (map[string]int64, error) {
	err := d.read()
	sizes := map[string]int64{}
	for name, file := range d.files {
		sizes[name] = int64(len(file.data()))
	}
	return sizes, err
}

func (d *fakeFolder) Create(name string) (Storage, error) {
	if d.files[name] != nil {
		return nil, fs.ErrExist
	}
	if err := d.change(func() {
		d.files[name] = &fakeFile{[][]byte{nil}}
		d.pending = append(d.pending, fakeEntry{name, d.files[name]})
	}); err != nil {
		return nil, err
	}
	d.handles++
	return fakeHandle{d, d.files[name]}, nil
}

func (d *fakeFolder) Open(name string) (Storage, error) {
	if err := d.read(); err != nil {
		return nil, err
	}
	if d.files[name] == nil {
		return nil, fs.ErrNotExist
	}
	d.handles++
	return fakeHandle{d, d.files[name]}, nil
}

func (d *fakeFolder) Remove(name string) error {
	if d.files[name] == nil {
		return fs.ErrNotExist
	}
	return d.change(func() {
		delete(d.files, name)
		d.pending = append(d.pending, fakeEntry{name, nil})
	})
}

func (d *fakeFolder) Sync() error {
	return d.change(func() { d.durable, d.pending = maps.Clone(d.files), nil })
}

// cutPower keeps any of the unsynced creations and removals. Each file gets any
// length that it has passed through since its sync, and each sector any contents.
func (d *fakeFolder) cutPower(random *rand.Rand) {
	for _, entry := range d.pending {
		if random.IntN(2) == 0 {
			continue
		}
		if d.durable[entry.name] = entry.file; entry.file == nil {
			delete(d.durable, entry.name)
		}
	}
	d.files, d.pending = maps.Clone(d.durable), nil
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		file := d.files[name]
		pick := func() []byte { return file.versions[random.IntN(len(file.versions))] }
		size := len(pick())
		if other := len(pick()); other > size {
			size += random.IntN(other - size + 1)
		}
		kept, newestOdds := make([]byte, size), random.IntN(10)
		for at := 0; at < size; at += fakeSectorBytes {
			version := file.data()
			if random.IntN(9) >= newestOdds {
				version = pick()
			}
			copy(kept[at:min(size, at+fakeSectorBytes)], version[min(at, len(version)):])
		}
		file.versions = [][]byte{kept}
	}
}

type fakeHandle struct {
	folder *fakeFolder
	file   *fakeFile
}

func (h fakeHandle) ReadAt(p []byte, offset int64) (int, error) {
	if err := h.folder.read(); err != nil {
		return 0, err
	}
	n, err := bytes.NewReader(h.file.data()).ReadAt(p, offset)
	h.folder.bytesRead += int64(n)
	return n, err
}

func (h fakeHandle) WriteAt(p []byte, offset int64) (int, error) {
	if h.folder.writes++; h.folder.calls+1 == h.folder.failAt {
		p = p[:len(p)*2/3]
	}
	return len(p), h.folder.change(func() {
		data := h.file.data()
		if int(offset) < len(data) {
			data = bytes.Clone(data)
		}
		overwritten := copy(data[offset:], p)
		h.file.versions = append(h.file.versions, append(data, p[overwritten:]...))
	})
}

func (h fakeHandle) Truncate(size int64) error {
	return h.folder.change(func() { h.file.versions = append(h.file.versions, h.file.data()[:size:size]) })
}

func (h fakeHandle) Sync() error {
	h.folder.syncs++
	return h.folder.change(func() { h.file.versions = [][]byte{h.file.data()} })
}

func (h fakeHandle) Close() error {
	h.folder.handles--
	return nil
}

func recoveredFolder(t testing.TB, directory Directory, config FolderConfig) *Folder {
	log := NewFolder(directory, config)
	_, err := log.Recover()
	require.NoError(t, err)
	return log
}

func store(t testing.TB, log Batcher, batch ...Record) {
	for _, record := range batch {
		require.NoError(t, log.Stage(&record))
	}
	require.NoError(t, log.Flush())
}

// sampleSegments returns history, in batches and closed. It is what testdata/v2 holds.
func sampleSegments(t testing.TB) map[string][]byte {
	directory := folderWith(nil)
	log := recoveredFolder(t, directory, FolderConfig{SegmentBytes: 800})
	for _, batch := range [][2]int{{0, 1}, {1, 3}, {3, 4}, {4, 5}, {5, 8}, {8, 10}} {
		store(t, log, history()[batch[0]:batch[1]]...)
	}
	require.NoError(t, log.Close())
	return directory.contents()
}

func readerOf(directory Directory) *FolderReader {
	return &FolderReader{reader: NewReader(nil), directory: directory}
}

func readFolder(directory Directory) (records []Record, _ Summary, _ error) {
	reader := readerOf(directory)
	defer reader.Close()
	for {
		record, err := reader.Next()
		if err == io.EOF {
			return records, reader.Summary(), nil
		} else if err != nil {
			return records, reader.Summary(), err
		}
		records = append(records, *record)
		records[len(records)-1].Side = bytes.Clone(record.Side)
	}
}

// with returns the folder's contents with one segment replaced, or removed for nil.
func with(contents map[string][]byte, number uint64, data []byte) map[string][]byte {
	contents = maps.Clone(contents)
	if contents[segmentName(number)] = data; data == nil {
		delete(contents, segmentName(number))
	}
	return contents
}

// requireRecoveryRefuses requires that recovery fails, stays failed and changes nothing.
func requireRecoveryRefuses(t testing.TB, contents map[string][]byte) error {
	t.Helper()
	directory := folderWith(contents)
	log := NewFolder(directory, FolderConfig{MaxBytes: 1})
	_, err := log.Recover()
	require.Error(t, err)
	require.Equal(t, err, log.Append(&Record{Kind: Start}))
	require.NoError(t, log.Close())
	require.Zero(t, directory.changes)
	require.Zero(t, directory.handles)
	return err
}

func requireFolderDamage(t testing.TB, contents map[string][]byte, number uint64, reason string) *DamageError {
	t.Helper()
	_, summary, err := readFolder(folderWith(contents))
	var damage *DamageError
	require.ErrorAs(t, err, &damage)
	require.Contains(t, damage.Reason, reason)
	require.Equal(t, segmentName(number), summary.Segment)
	require.ErrorContains(t, err, segmentName(number))
	return damage
}
