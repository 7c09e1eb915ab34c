package check

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/sim/trace"
)

// blockRequest is a pending request, and what its commands have earned it.
type blockRequest struct {
	*trace.Submit
	submitted int
	// confirmed counts the blocks of its confirmed pieces.
	confirmed trace.Blocks
	// lastPiece is the entry at which its latest piece was confirmed: that of the
	// Submit before the first, and media.Never while the latest is unconfirmed.
	lastPiece int
	// lastDoorbell is the entry of its latest piece's doorbell, or zero.
	lastDoorbell int
	lackedFUA    bool
	reply        orderReply
}

// blockRequests holds the pending requests.
type blockRequests struct{ byID table[blockRequest] }

func (p *blockRequests) add(submit *trace.Submit, at int) {
	p.byID.put(tableKey{low: uint64(submit.Request)}, blockRequest{Submit: submit, submitted: at, lastPiece: at})
}

// find returns nil, or a pointer that is good until the next add or remove.
func (p *blockRequests) find(id trace.RequestID) *blockRequest {
	if cell, found := p.byID.find(tableKey{low: uint64(id)}); found {
		return &p.byID.cells[cell].value
	}
	return nil
}

func (p *blockRequests) remove(id trace.RequestID) { p.byID.remove(tableKey{low: uint64(id)}) }

func (p *blockRequests) clear() { p.byID.reset() }

// blockTokenAgeEntries bounds the search for a token's Observe, which for a forged
// token would otherwise cover the whole trace.
const blockTokenAgeEntries = 1 << 16

// blockTokens finds the request to which a token was issued. The trace is the
// record, and this is only a cache in front of it, so it never grows.
type blockTokens struct {
	trace  *trace.Trace
	recent [256]*trace.Observe
}

func (k *blockTokens) reset(t *trace.Trace) { *k = blockTokens{trace: t} }

func (k *blockTokens) slot(token *trace.Token) **trace.Observe {
	bits := binary.LittleEndian.Uint64(token[:]) ^ binary.LittleEndian.Uint64(token[8:])
	return &k.recent[bits*0x9E3779B97F4A7C15>>56]
}

func (k *blockTokens) issue(observe *trace.Observe) {
	if observe.Reason == trace.Accepted {
		*k.slot(&observe.Token) = observe
	}
}

// owner is zero for a token that was not issued before the given entry.
func (k *blockTokens) owner(token *trace.Token, at int) trace.RequestID {
	if observe := *k.slot(token); observe != nil && observe.Token == *token {
		return observe.Request
	}
	for i := at - 1; i >= max(0, at-blockTokenAgeEntries); i-- {
		observe, ok := k.trace.Entries[i].Event.(*trace.Observe)
		if ok && observe.Reason == trace.Accepted && observe.Token == *token {
			return observe.Request
		}
	}
	return 0
}
