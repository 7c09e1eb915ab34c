package commitlog

import (
	"bufio"
	"fmt"
	"io"
)

// Reader streams a log in constant memory, and verifies it as it goes: each
// record's checksum, sequence number and hash, and that each Outcome or Dropped
// closes an open intent.
//
// It cannot tell that whole records were cut from the end, that the last ones
// were spoiled after they were written, or that the chain was computed anew.
// Only a Head that was kept elsewhere shows those.
type Reader struct {
	scanner  *bufio.Scanner
	splitter splitter
	chain    chain
	ledger   ledger

	record    Record
	inDoubt   []Record
	offset    int64
	tornBytes int64
	err       error
}

// NewReader returns a Reader of the log in source. It does its own buffering.
func NewReader(source io.Reader) *Reader {
	r := &Reader{scanner: bufio.NewScanner(source), chain: chain{head: headerHash}}
	r.scanner.Split(r.split)
	return r
}

// Next returns the next record, which is valid until the following call. At
// the end, torn or not, it returns io.EOF. Any other error is a *DamageError,
// ErrNotLog, ErrVersion or the source's own. Once it has failed it always does.
func (r *Reader) Next() (*Record, error) {
	if r.err != nil {
		return nil, r.err
	}
	r.inDoubt = nil
	if r.offset == 0 {
		r.err = r.readHeader()
	}
	if r.err == nil {
		r.err = r.readRecord()
	}
	if r.err != nil {
		return nil, r.err
	}
	return &r.record, nil
}

// Offset returns the number of bytes verified: where the next record begins.
func (r *Reader) Offset() int64 { return r.offset }

// TornBytes returns the size of the torn tail, once Next has returned io.EOF.
func (r *Reader) TornBytes() int64 { return r.tornBytes }

// Head returns the hash of the last record that Next returned.
func (r *Reader) Head() Hash { return r.chain.head }

// InDoubt returns the intents that the last call of Next showed to be in doubt,
// oldest first: those still open at a Start, or at io.EOF. The caller may keep
// them. If a mediator is writing the log, those at the end are merely in flight.
func (r *Reader) InDoubt() []Record { return r.inDoubt }

func (r *Reader) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	switch {
	case r.offset > 0:
		return r.splitter.split(data, atEOF)
	case len(data) > headerBytes:
		// The token has a byte more, to show that the file goes on.
		return headerBytes, data[:headerBytes+1], nil
	case atEOF && len(data) > 0:
		return len(data), data, nil
	}
	return 0, nil, nil
}

func (r *Reader) readHeader() error {
	r.scanner.Scan()
	start := r.scanner.Bytes()
	if err := r.scanner.Err(); err != nil && len(start) <= headerBytes {
		return fmt.Errorf("commit log: read the header: %w", err)
	}
	if isTornHeader(start) {
		r.tornBytes = int64(len(start))
		return io.EOF
	}
	if err := checkHeader(start); err != nil {
		return err
	}
	r.offset = int64(headerBytes)
	return nil
}

// readRecord reads on past junk: only what follows it tells whether it is a
// torn tail or damage.
func (r *Reader) readRecord() error {
	var junkBytes int64
	for r.scanner.Scan() {
		size := int64(len(r.scanner.Bytes()))
		if !r.splitter.intact {
			junkBytes += size
			continue
		}
		if junkBytes > 0 {
			return &DamageError{r.offset, fmt.Sprintf("record %d is corrupt, and an intact record follows at offset %d",
				r.ledger.sequence+1, r.offset+junkBytes)}
		}
		if err := r.accept(r.splitter.content); err != nil {
			return &DamageError{r.offset, err.Error()}
		}
		r.offset += size
		return nil
	}
	if err := r.scanner.Err(); err != nil {
		return fmt.Errorf("commit log: read at offset %d: %w", r.offset+junkBytes, err)
	}
	r.tornBytes, r.inDoubt = junkBytes, r.ledger.openIntents()
	return io.EOF
}

// accept takes content whose checksum holds, so no fault in it is a tear.
func (r *Reader) accept(content []byte) error {
	body, trailer := content[:len(content)-trailerBytes], content[len(content)-trailerBytes:]
	if err := parseBody(body, &r.record); err != nil {
		return err
	}
	if want := r.ledger.sequence + 1; r.record.Sequence != want {
		return fmt.Errorf("record %d stands where record %d belongs", r.record.Sequence, want)
	}
	hash := r.chain.next(body)
	if hash != Hash(trailer) {
		return fmt.Errorf("record %d breaks the hash chain", r.record.Sequence)
	}
	if r.record.Kind == Start {
		r.inDoubt = r.ledger.openIntents()
	}
	if err := r.ledger.enter(&r.record); err != nil {
		return err
	}
	r.chain.head = hash
	return nil
}
