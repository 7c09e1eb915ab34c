package commitlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
)

// FolderReader is a Reader of all the segments of a folder, oldest first. It
// also verifies that none between them is missing, and that each begins where
// the one before ends. It takes no lock: a mediator may write meanwhile, and
// then it stops at the end of the segment that was the newest when it began.
type FolderReader struct {
	reader    *Reader
	directory Directory
	// storage is the segment numbered current, or nil before the first.
	storage       Storage
	current, last uint64
	// stoppedAt is the offset at which the last attempt to read this segment stopped.
	stoppedAt int64
}

// NewFolderReader returns a reader of the folder at path, which it does not touch before Next.
func NewFolderReader(path string) *FolderReader {
	return &FolderReader{reader: NewReader(nil), directory: osDirectory{path: path}}
}

// Next is like [Reader.Next]. Its errors name the segment, and a folder with no segment is ErrNotLog.
func (f *FolderReader) Next() (*Record, error) { return f.reader.next(f.read) }

// Head is like [Reader.Head].
func (f *FolderReader) Head() Hash { return f.reader.Head() }

// InDoubt is like [Reader.InDoubt].
func (f *FolderReader) InDoubt() []Record { return f.reader.InDoubt() }

// Offset is like [Reader.Offset], within the segment that Summary names.
func (f *FolderReader) Offset() int64 { return f.reader.Offset() }

// Summary describes what has been read so far.
func (f *FolderReader) Summary() Summary { return f.reader.Summary() }

// Close releases the segment that is open.
func (f *FolderReader) Close() error {
	f.reader.err = errClosed
	return closeStorage(&f.storage)
}

func (f *FolderReader) read() error {
	if f.storage == nil {
		segments, err := listSegments(f.directory)
		if err != nil {
			return err
		}
		if len(segments) == 0 {
			return fmt.Errorf("%w: the folder holds no segment", ErrNotLog)
		}
		if err := f.begin(segments[0].number, segments[len(segments)-1].number); err != nil {
			return err
		}
	}
	for {
		err := f.readSegment()
		if err != io.EOF {
			return inSegment(f.current, err)
		}
		if f.current == f.last {
			return io.EOF
		}
		if err := f.open(f.current+1, true); err != nil {
			return err
		}
	}
}

func (f *FolderReader) begin(first, last uint64) error {
	f.last = last
	return f.open(first, false)
}

// readSegment returns io.EOF only if the segment ends as one in its place may.
func (f *FolderReader) readSegment() error {
	r := f.reader
	err := r.read()
	// A mediator may have written over what was read as the end, so a stop counts when it happens twice.
	for err != nil && f.stoppedAt != r.Offset() && (err == io.EOF || errors.As(err, new(*DamageError))) {
		f.stoppedAt = r.Offset()
		if r.recordsAt == 0 {
			r.offset = 0
		}
		f.scan()
		err = r.read()
	}
	switch {
	case f.current == 0:
		// A version 1 log keeps its torn tail. The next checkpoint says where its records end.
	case err == ErrNotLog:
		return &DamageError{Reason: "the segment does not begin with a header"}
	case err != io.EOF:
	case f.current < f.last && (r.recordsAt == 0 || r.tornBytes > 0):
		return &DamageError{r.Offset(), "the segment is corrupt or cut short, and the next one shows that it had been synced"}
	case r.recordsAt == 0 && !r.follows && f.current > 1:
		return &DamageError{r.Offset(), "the checkpoint is incomplete, and the segment before it is gone"}
	}
	return err
}

func (f *FolderReader) scan() {
	f.reader.scan(io.NewSectionReader(f.storage, f.reader.Offset(), math.MaxInt64))
}

// open moves on to a segment, or to a later one if a mediator has deleted that.
func (f *FolderReader) open(number uint64, follows bool) error {
	storage, err := f.directory.Open(segmentName(number))
	if errors.Is(err, fs.ErrNotExist) {
		segments, listErr := listSegments(f.directory)
		switch {
		case listErr != nil:
			return listErr
		case len(segments) > 0 && segments[0].number > number:
			f.last = max(f.last, segments[0].number)
			return f.open(segments[0].number, false)
		case number == f.last && follows:
			return io.EOF // It was torn, and a recovery is replacing it.
		}
		err = errMissingSegment()
	}
	r := f.reader
	r.summary.Bytes += r.Offset()
	r.summary.Segment = segmentName(number)
	r.offset, r.tornBytes, r.recordsAt, r.follows = 0, 0, 0, follows
	r.wantVersion, r.wantSegment = segmentVersion, number
	if number == 0 {
		r.wantVersion = fileVersion
	}
	if err != nil {
		return inSegment(number, err)
	}
	err = closeStorage(&f.storage)
	f.storage, f.current, f.stoppedAt = storage, number, -1
	r.summary.Segments++
	f.scan()
	return err
}

func errMissingSegment() error { return &DamageError{Reason: "the segment is missing"} }
