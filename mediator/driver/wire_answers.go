package driver

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
)

// AppendObserve appends the frame of an Observe.
func AppendObserve(b []byte, id RequestID) []byte {
	return le.AppendUint64(le.AppendUint64(b, header(kindObserve, observeBytes)), uint64(id))
}

// AppendPropose appends the frame of a Propose.
func AppendPropose(b []byte, p *Proposal) []byte {
	b, f := appendFrame(b, kindPropose, proposeBytes+len(p.Side))
	head := (*[proposeBytes]byte)(f)
	le.PutUint64(head[8:], uint64(p.Request))
	*(*Token)(head[16:]) = p.Token
	*(*nvme.Command)(head[32:]) = p.Command
	if len(p.Side) > 0 {
		copy(f[proposeBytes:], p.Side)
	}
	return b
}

// AppendEnd appends the frame that ends the answer to one event.
func AppendEnd(b []byte) []byte { return le.AppendUint64(b, header(kindEnd, endBytes)) }

// AnswerDecoder reads a driver's answers, which may be any bytes at all. It
// holds at most one frame of them. The zero value is ready.
type AnswerDecoder struct {
	// messages and bytes count what the current answer has had.
	messages, bytes int
	// side is kept apart from the proposal, which a Sender may change.
	side     []byte
	proposal Proposal
}

// Decode passes to out the messages of the whole frames that b starts with, up to
// the end of one answer, and returns how many bytes it used. If the answer has not
// ended, call it again with the rest of b and more. After an error the stream is lost.
func (d *AnswerDecoder) Decode(b []byte, out Sender) (used int, ended bool, err error) {
	for len(b)-used >= FrameHeaderBytes {
		f := b[used:]
		size, err := FrameBytes([FrameHeaderBytes]byte(f))
		if err != nil {
			return used, false, err
		}
		kind := frameKind(le.Uint32(f[4:]))
		if err := d.admit(kind, size); err != nil || size > len(f) {
			return used, false, err
		}
		used += size
		if kind == kindEnd {
			d.messages, d.bytes = 0, 0
			return used, true, nil
		}
		d.messages, d.bytes = d.messages+1, d.bytes+size
		id := RequestID(le.Uint64(f[8:]))
		if kind == kindObserve {
			out.Observe(id)
			continue
		}
		d.side = append(d.side[:0], f[proposeBytes:size]...)
		p := &d.proposal
		p.Request, p.Token, p.Command, p.Side = id, Token(f[16:]), nvme.Command(f[32:]), d.side
		out.Propose(p)
	}
	return used, false, nil
}

// admit judges a frame by its header, so that nobody waits for the rest of a bad one.
func (d *AnswerDecoder) admit(kind frameKind, size int) error {
	switch {
	case kind != kindEnd && kind != kindObserve && kind != kindPropose:
		return fmt.Errorf("a frame of kind %#x is no message", uint32(kind))
	case kind == kindEnd && size != endBytes:
		return fmt.Errorf("an End frame has %d bytes, not %d", size, endBytes)
	case kind == kindObserve && size != observeBytes:
		return fmt.Errorf("an Observe frame has %d bytes, not %d", size, observeBytes)
	case kind == kindPropose && size < proposeBytes:
		return fmt.Errorf("a Propose frame has %d bytes, not %d or more", size, proposeBytes)
	case kind != kindEnd && d.messages == MaxAnswerMessages:
		return fmt.Errorf("the answer to one event is %w of %d messages", ErrFlood, MaxAnswerMessages)
	case d.bytes+size > MaxAnswerBytes:
		return fmt.Errorf("the answer to one event is %w of %d bytes", ErrFlood, MaxAnswerBytes)
	}
	return nil
}
