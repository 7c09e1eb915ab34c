package commitlog

import "fmt"

// recover goes on in the newest segment, or begins one if that cannot take records.
func (f *Folder) recover() error {
	segments, err := listSegments(f.directory)
	if err != nil {
		return err
	}
	if len(segments) == 0 {
		f.file.chain.head = headerHash
		return f.begin(1, 0)
	}
	for i, found := range segments {
		if want := segments[0].number + uint64(i); found.number != want {
			return inSegment(want, errMissingSegment())
		}
	}
	last := segments[len(segments)-1]
	folder := FolderReader{reader: NewReader(nil), directory: f.directory}
	if err = folder.begin(segments[max(0, len(segments)-2)].number, last.number); err == nil {
		err = readToEnd(folder.Next)
	}
	reader := folder.reader
	f.file = File{storage: folder.storage, ledger: reader.ledger, chain: reader.chain, size: reader.Offset()}
	if err != nil {
		return err
	}
	if folder.current != last.number {
		return inSegment(last.number, errMissingSegment())
	}
	f.older, f.current = segments[:len(segments)-1], last.number
	f.recordsAt, f.limit, f.filled = reader.recordsAt, reader.recordsAt+f.config.SegmentBytes, last.bytes
	return f.resume()
}

// resume makes the place where the reading stopped the durable end of the log.
func (f *Folder) resume() error {
	// The last process may have died before it synced a creation or a removal.
	if err := f.syncDirectory(); err != nil {
		return err
	}
	switch {
	case f.current == 0:
		// A version 1 log stays as it is, even with a torn tail.
		if err := f.sync(); err != nil {
			return inSegment(f.current, err)
		}
		return f.advance(0)
	case f.recordsAt == 0:
		// The checkpoint is torn, so the segment holds nothing.
		if err := closeStorage(&f.file.storage); err != nil {
			return inSegment(f.current, err)
		}
		if err := f.remove(f.current); err != nil {
			return err
		}
		return f.begin(f.current, 0)
	case f.file.size > f.limit:
		return f.rotate(0)
	}
	// The cut is durable before any write, so that no stale frame can reappear among new ones.
	if err := f.settle(); err != nil {
		return inSegment(f.current, err)
	}
	return f.trim(0)
}

// rotate ends the current segment, and begins one with room for at least need bytes.
// A segment is synced before the next is made, so only the newest can be torn.
func (f *Folder) rotate(need int64) error {
	if err := f.settle(); err != nil {
		return inSegment(f.current, err)
	}
	return f.advance(need)
}

func (f *Folder) advance(need int64) error {
	if err := closeStorage(&f.file.storage); err != nil {
		return inSegment(f.current, err)
	}
	f.older = append(f.older, segment{f.current, f.filled})
	return f.begin(f.current+1, need)
}

// begin makes a segment. The one before is kept until the checkpoint is durable, even if the cap has been lowered.
func (f *Folder) begin(number uint64, need int64) error {
	f.current, f.synced, f.filled = number, int64(headerBytes), 0
	f.addFrame(appendMark(nil, mark{f.file.ledger.sequence, number, uint32(f.file.ledger.open)}))
	for _, intent := range f.file.ledger.openIntents() {
		f.addFrame(appendBody(nil, &intent))
	}
	f.recordsAt = int64(headerBytes + len(f.batch))
	f.limit = f.recordsAt + max(f.config.SegmentBytes, need)
	if err := f.trim(1); err != nil {
		return err
	}
	if err := f.create(); err != nil {
		return inSegment(number, err)
	}
	if err := f.syncDirectory(); err != nil {
		return err
	}
	return f.trim(0)
}

// create syncs the header by itself, so that no power cut leaves a segment that looks like some other file.
func (f *Folder) create() error {
	storage, err := f.directory.Create(segmentName(f.current))
	if err != nil {
		return fmt.Errorf("commit log: %w", err)
	}
	f.file.storage, f.file.size = storage, 0
	if err := f.file.write(segmentHeader); err != nil {
		return err
	}
	if err := f.sync(); err != nil {
		return err
	}
	return f.settle()
}

// trim deletes the oldest segments, but leaves keep of them, until the current one can fill up within the cap.
func (f *Folder) trim(keep int) error {
	total := f.limit
	for _, old := range f.older {
		total += old.bytes
	}
	for total > f.config.MaxBytes && len(f.older) > keep {
		if err := f.remove(f.older[0].number); err != nil {
			return err
		}
		total -= f.older[0].bytes
		f.older = f.older[1:]
	}
	return nil
}

// remove syncs each removal, so that a power cut cannot leave a gap by undoing an earlier one.
func (f *Folder) remove(number uint64) error {
	if err := f.directory.Remove(segmentName(number)); err != nil {
		return inSegment(number, fmt.Errorf("commit log: %w", err))
	}
	return f.syncDirectory()
}

func (f *Folder) syncDirectory() error {
	if err := f.directory.Sync(); err != nil {
		return fmt.Errorf("commit log: sync the folder: %w", err)
	}
	return nil
}
