package commitlog

import (
	"fmt"
	"io"
	"reflect"
)

// readCheckpoint reads what a segment begins with. The reader's ledger and
// chain change only once all of it is there, since a crash may have torn it.
func (r *Reader) readCheckpoint() error {
	stated, head, err := r.readCheckpointFrames()
	switch {
	case err == io.EOF:
		r.offset, r.tornBytes = 0, r.Offset()+r.tornBytes
		return err
	case err != nil:
		return err
	case !r.follows && r.summary.Records == 0:
		r.summary.Earlier = stated.sequence
	case !r.follows:
		r.summary.Skipped += stated.sequence - r.ledger.sequence
	case stated.sequence != r.ledger.sequence:
		return &DamageError{int64(headerBytes), fmt.Sprintf("the segment follows record %d, but the one before ends with record %d", stated.sequence, r.ledger.sequence)}
	case head != r.chain.head:
		return &DamageError{int64(headerBytes), "the segment breaks the hash chain"}
	case !reflect.DeepEqual(stated.openIntents(), r.ledger.openIntents()):
		return &DamageError{int64(headerBytes), "the segment's open intents are not those that the one before left"}
	}
	r.ledger, r.chain.head, r.recordsAt = stated, head, r.Offset()
	return nil
}

func (r *Reader) readCheckpointFrames() (stated ledger, head Hash, err error) {
	content, err := r.readFrame()
	if err != nil {
		return stated, head, err
	}
	body, head := splitContent(content)
	first, ok := parseMark(body)
	if !ok {
		return stated, head, &DamageError{r.Offset(), "the segment does not begin with a mark"}
	}
	if r.wantSegment != 0 && first.segment != r.wantSegment {
		return stated, head, &DamageError{r.Offset(), fmt.Sprintf("segment %d stands where segment %d belongs", first.segment, r.wantSegment)}
	}
	r.passFrame()
	for range first.open {
		if content, err = r.readFrame(); err != nil {
			return stated, head, err
		}
		body, hash := splitContent(content)
		var intent Record
		if parseBody(body, &intent) != nil || intent.Kind != Intent || hash != head ||
			intent.Sequence <= stated.sequence || intent.Sequence > first.sequence || stated.enter(&intent) != nil {
			return stated, head, &DamageError{r.Offset(), "the checkpoint has a frame that is not its next open intent"}
		}
		r.passFrame()
	}
	stated.sequence = first.sequence
	return stated, head, nil
}
