package mediator

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

var (
	// ErrFull is back-pressure: collect a result, then submit again.
	ErrFull = errors.New("mediator: too many requests are pending")
	// ErrNoDriver means that the driver is gone and there is no fallback.
	ErrNoDriver = errors.New("mediator: no driver can take the request")
)

// Submit grants the device the request's buffer and dispatches the request to
// owner, or to the fallback if owner is gone. After an error nothing is pending.
// Otherwise [Mediator.Collect] will return exactly one result for it.
func (m *Mediator) Submit(asked Request, owner *Port) error {
	m.commitLock.Lock()
	defer m.commitLock.Unlock()

	if m.stopped != nil {
		return m.stopped
	}
	if err := m.admit(&asked); err != nil {
		return fmt.Errorf("mediator: request %d: %w", asked.ID, err)
	}
	if m.pending.len()+m.results.len() >= m.config.MaxPending {
		return ErrFull
	}
	if !m.serves(owner) {
		owner = m.fallback
	}
	if !m.serves(owner) {
		return ErrNoDriver
	}
	if !m.config.Spec.Defines(specOperations[asked.Op], asked.Durable) {
		m.failStop(fmt.Errorf("the specification does not define request %d (%v, durable: %t)", asked.ID, asked.Op, asked.Durable))
		return m.stopped
	}

	r := m.newRequest(asked)
	if err := m.grantBuffer(r); err != nil {
		m.revokeBuffer(r)
		m.forget(r)
		m.stopIfUnmapFailed()
		return errors.Join(fmt.Errorf("mediator: request %d: mapping its buffer: %w", asked.ID, err), m.stopped)
	}
	now := m.config.Clock.Now()
	if m.pending.len() == 0 {
		m.wakeAt = now + m.config.TickInterval
	}
	m.pending.add(r)
	m.dispatch(r, owner, now)
	return nil
}

// admit refuses what is no request of this device.
func (m *Mediator) admit(r *Request) error {
	switch {
	case r.ID == 0 || m.find(r.ID) != nil:
		return errors.New("its id is zero or in use")
	case r.Op < driver.Read || r.Op > driver.Discard:
		return fmt.Errorf("operation %d is unknown", r.Op)
	case r.Durable && r.Op != driver.Write && r.Op != driver.WriteZeroes:
		return fmt.Errorf("a %v cannot be durable", r.Op)
	case !r.Op.MovesData() && len(r.Buffer.Segments) > 0:
		return fmt.Errorf("a %v takes no buffer", r.Op)
	case r.Op == driver.Flush && (r.LBA != 0 || r.Blocks != 0):
		return errors.New("a flush takes no range")
	case r.Op == driver.Flush:
		return nil
	case m.hello.Limit(r.Op) == 0:
		return fmt.Errorf("the controller has no %v: %w", r.Op, errors.ErrUnsupported)
	case r.Blocks == 0 || r.Blocks > m.hello.Capacity || nvme.Blocks(r.LBA) > m.hello.Capacity-r.Blocks:
		return fmt.Errorf("%d blocks at LBA %d are not a range of the namespace's %d", r.Blocks, r.LBA, m.hello.Capacity)
	case r.Op.MovesData():
		return r.Buffer.holds(r.Blocks, m.hello.BlockBytes)
	}
	return nil
}

func (b *Buffer) holds(blocks nvme.Blocks, blockBytes int) error {
	if b.OffsetBytes < 0 || b.OffsetBytes >= device.PageBytes || b.OffsetBytes%4 != 0 {
		return fmt.Errorf("buffer offset %d is not a multiple of 4 within a page", b.OffsetBytes)
	}
	room := -b.OffsetBytes
	for i, segment := range b.Segments {
		if !device.IsPages(segment) {
			return fmt.Errorf("buffer segment %d is not whole, aligned pages", i)
		}
		room += len(segment)
	}
	if room < 0 || nvme.Blocks(room/blockBytes) < blocks {
		return fmt.Errorf("its buffer is too small for %d blocks of %d bytes", blocks, blockBytes)
	}
	return nil
}

// grantBuffer maps the pages that the data touches, and only in the direction it moves.
func (m *Mediator) grantBuffer(r *request) error {
	if !r.Op.MovesData() {
		return nil
	}
	access := device.Read
	if r.Op == driver.Read {
		access = device.Write
	}
	wanted := nvme.PagesTouched(r.Buffer.OffsetBytes, int(r.Blocks)*m.hello.BlockBytes)
	for i := 0; len(r.grant.pages) < wanted; i++ {
		segment := r.Buffer.Segments[i]
		pages := min(len(segment)/device.PageBytes, wanted-len(r.grant.pages))
		address, err := m.config.Bus.Map(segment[:pages*device.PageBytes], access)
		if err != nil {
			return err
		}
		r.grant.mappings = append(r.grant.mappings, address)
		for page := range pages {
			r.grant.pages = append(r.grant.pages, nvme.IOVA(address)+nvme.IOVA(page)*nvme.PageBytes)
		}
	}
	return nil
}

// revokeBuffer reports whether the device has lost all access to the buffer.
func (m *Mediator) revokeBuffer(r *request) (revoked bool) {
	revoked = true
	for _, address := range r.grant.mappings {
		if err := m.config.Bus.Unmap(address); err != nil {
			m.unmapErr = fmt.Errorf("unmapping the buffer of request %d: %w", r.ID, err)
			revoked = false
		}
	}
	return revoked
}
