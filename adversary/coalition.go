package adversary

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

const (
	rememberedLeaks = 16
	rememberedPages = 8
)

// Coalition is what hostile drivers know together: of any driver, the last 256 tokens and the first
// 8 pages of the last 16 observations; and of its members, the last 16 accepted and 16 rejected
// proposals. It may outlive drivers and mediators. The zero value is ready to use, by one goroutine.
type Coalition struct {
	leaks  [rememberedLeaks]leak
	tokens [rememberedTokens]driver.Token
	heard  uint64

	// judged is a pointer, made on first use, so that a Coalition stays comparable.
	judged *judgedProposals
}

// leak is one overheard observation.
type leak struct {
	// request has only its id, unless the observation went to member, a hostile driver that knows the
	// rest.
	request driver.Dispatch
	member  *Driver
	token   driver.Token
	done    nvme.Blocks
	free    driver.SlotSet

	pages                  [rememberedPages]nvme.IOVA
	pageCount, offsetBytes int
	attacked               bool
}

// Overhear leaks an observation's token and first pages to the members.
func (c *Coalition) Overhear(o *driver.Observation) { c.record(o) }

func (c *Coalition) record(o *driver.Observation) *leak {
	// A member's observation may be leaked by the caller as well.
	if c.heard > 0 && c.recent(0).token == o.Token {
		return c.recent(0)
	}
	c.tokens[c.heard%rememberedTokens] = o.Token
	c.heard++
	l := c.recent(0)
	l.request, l.member, l.attacked = driver.Dispatch{Request: o.Request}, nil, false
	l.token, l.done, l.free = o.Token, o.Done, o.FreeSlots
	l.pageCount, l.offsetBytes = copy(l.pages[:], o.Pages), o.OffsetBytes
	return l
}

func (c *Coalition) size() int { return int(min(c.heard, rememberedLeaks)) }

// recent returns a leak by its age, from 0 to size()-1.
func (c *Coalition) recent(age int) *leak { return &c.leaks[(c.heard-1-uint64(age))%rememberedLeaks] }

// pick returns the nth newest of the wanted leaks, modulo their number, or nil if there is none.
func (c *Coalition) pick(nth uint64, wanted func(*leak) bool) *leak {
	var ages [rememberedLeaks]uint8
	found := uint64(0)
	for age := range c.size() {
		if wanted(c.recent(age)) {
			ages[found] = uint8(age)
			found++
		}
	}
	if found == 0 {
		return nil
	}
	return c.recent(int(ages[nth%found]))
}
