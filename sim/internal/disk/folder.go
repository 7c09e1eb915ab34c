package disk

import (
	"bytes"
	"io"
	"io/fs"
	"slices"

	"github.com/doorbell/doorbell/mediator/commitlog"
)

// Folder is a commitlog.Directory. The zero Folder is empty.
//
// It permits any call to fail, and a write to stop part way. A power cut may undo any creation or removal since the
// folder's last sync, and any truncation since the file's. Each sector that was written since may go back to what it held then.
type Folder struct {
	// files are in the order of their creation.
	files []*Segment
	// changes are the creations and removals that are not durable.
	changes []change
	// OnCall runs before each call. It may have it fail, and a read or a write do only some of its bytes.
	OnCall func(Call) (doneBytes int, fail bool)
}

// Call is one that is made on a Folder or on one of its files.
type Call struct {
	Kind CallKind
	// File is nil for a call on the folder as a whole, and for a creation.
	File *Segment
	// Offset and Data belong to a read or a write.
	Offset int
	Data   []byte
}

// CallKind says which method is called. Those from Write on change the storage.
type CallKind uint8

const (
	List CallKind = iota
	Open
	Read
	Write
	Sync
	Truncate
	Create
	Remove
	SyncFolder
)

type change struct {
	file    *Segment
	removes bool
}

// Reset empties the folder.
func (f *Folder) Reset() { f.files, f.changes = nil, nil }

// Files returns those that exist, oldest first. The caller must not change the slice.
func (f *Folder) Files() []*Segment { return f.files }

// SizeBytes is the sum of the files' lengths.
func (f *Folder) SizeBytes() (sum int) {
	for _, file := range f.files {
		sum += len(file.data)
	}
	return sum
}

// Unsynced counts the bytes, and the other changes, that a power cut may lose.
func (f *Folder) Unsynced() (bytes, changes int) {
	changes = len(f.changes)
	for _, file := range f.files {
		if bytes += max(file.endBytes-file.dirtyFrom, 0); file.truncated {
			changes++
		}
	}
	return bytes, changes
}

// RemovalUnsynced reports whether a power cut may bring a file back.
func (f *Folder) RemovalUnsynced() bool {
	return slices.ContainsFunc(f.changes, func(c change) bool { return c.removes })
}

// Adopt moves a file into the folder, durably, and with as much of it synced as was.
func (f *Folder) Adopt(name string, from *File) {
	data, _ := io.ReadAll(from.Contents()) // which cannot fail
	f.files = append(f.files, &Segment{
		folder: f, Name: name, data: data, durable: bytes.Clone(data[:from.syncedBytes]),
		dirtyFrom: from.syncedBytes, dirtyTo: len(data), endBytes: len(data),
	})
	from.Reset()
}

// Lose takes a file away, as damage at rest.
func (f *Folder) Lose(file *Segment) {
	f.unlink(file)
	f.changes = slices.DeleteFunc(f.changes, func(c change) bool { return c.file == file })
}

func (f *Folder) fails(call Call) (doneBytes int, fail bool) {
	if f.OnCall == nil {
		return 0, false
	}
	return f.OnCall(call)
}

func (f *Folder) find(name string) *Segment {
	if i := slices.IndexFunc(f.files, func(file *Segment) bool { return file.Name == name }); i >= 0 {
		return f.files[i]
	}
	return nil
}

func (f *Folder) unlink(file *Segment) {
	f.files = slices.DeleteFunc(f.files, func(other *Segment) bool { return other == file })
}

func (f *Folder) List() (map[string]int64, error) {
	if _, fail := f.fails(Call{Kind: List}); fail {
		return nil, errIO
	}
	sizes := map[string]int64{}
	for _, file := range f.files {
		sizes[file.Name] = int64(len(file.data))
	}
	return sizes, nil
}

func (f *Folder) Create(name string) (commitlog.Storage, error) {
	if _, fail := f.fails(Call{Kind: Create}); fail {
		return nil, errFull
	}
	if f.find(name) != nil {
		return nil, fs.ErrExist
	}
	file := &Segment{folder: f, Name: name}
	if len(f.files) > 0 {
		file.serial = f.files[len(f.files)-1].serial + 1
	}
	f.files, f.changes = append(f.files, file), append(f.changes, change{file: file})
	return file, nil
}

func (f *Folder) Open(name string) (commitlog.Storage, error) {
	file := f.find(name)
	if file == nil {
		return nil, fs.ErrNotExist
	}
	if _, fail := f.fails(Call{Kind: Open, File: file}); fail {
		return nil, errIO
	}
	return file, nil
}

func (f *Folder) Remove(name string) error {
	file := f.find(name)
	if file == nil {
		return fs.ErrNotExist
	}
	if _, fail := f.fails(Call{Kind: Remove, File: file}); fail {
		return errIO
	}
	f.unlink(file)
	f.changes = append(f.changes, change{file, true})
	return nil
}

func (f *Folder) Sync() error {
	if _, fail := f.fails(Call{Kind: SyncFolder}); fail {
		return errIO
	}
	f.changes = f.changes[:0]
	return nil
}

// PowerCut does to each file what [File.PowerCut] does, but that a lost byte reads as it did at the last sync.
// The i-th creation, removal or truncation that was not durable survives if bit i of keptChanges is set.
// It returns the files that were left with a hole.
func (f *Folder) PowerCut(keptBytes int, zeroFill bool, holes, keptChanges uint64) (holed []*Segment) {
	survives := func() bool {
		kept := keptChanges&1 != 0
		keptChanges >>= 1
		return kept
	}
	var unborn []*Segment
	for _, c := range f.changes {
		switch kept := survives(); {
		case !c.removes && !kept:
			unborn = append(unborn, c.file)
			f.unlink(c.file)
		case c.removes && !kept && !slices.Contains(unborn, c.file):
			f.files = append(f.files, c.file)
		}
	}
	slices.SortStableFunc(f.files, func(a, b *Segment) int { return a.serial - b.serial })
	// A name that was made again, and survived, has taken the place of the old file.
	f.files, f.changes = slices.CompactFunc(f.files, func(a, b *Segment) bool { return a.Name == b.Name }), f.changes[:0]
	for _, file := range f.files {
		if file.powerCut(keptBytes, zeroFill, holes, file.truncated && survives()) {
			holed = append(holed, file)
		}
	}
	return holed
}
