package adversary

import (
	"github.com/doorbell/doorbell/mediator/driver"
)

const (
	rememberedProposals = 16
	// rememberedTokens is well over the 64 dead tokens that the mediator remembers.
	rememberedTokens = 256
)

// history holds the latest proposals that had one kind of answer.
type history struct {
	proposals [rememberedProposals]driver.Proposal
	added     uint64
}

func (h *history) add(p *driver.Proposal) {
	copyProposal(&h.proposals[h.added%rememberedProposals], p)
	h.added++
}

// pick returns the nth newest of the wanted proposals, modulo their number, or nil if there is none.
func (h *history) pick(nth uint64, wanted func(*driver.Proposal) bool) *driver.Proposal {
	var found [rememberedProposals]*driver.Proposal
	count := uint64(0)
	for age := range min(h.added, rememberedProposals) {
		if p := &h.proposals[(h.added-1-age)%rememberedProposals]; wanted(p) {
			found[count] = p
			count++
		}
	}
	if count == 0 {
		return nil
	}
	return found[nth%count]
}

// judgedProposals holds those that the mediator accepted, and those whose command it rejected.
type judgedProposals struct{ accepted, rejected history }

func (c *Coalition) proposals() *judgedProposals {
	if c.judged == nil {
		c.judged = new(judgedProposals)
	}
	return c.judged
}

// noteAnswer remembers a member's proposal, if the mediator judged its command.
func (c *Coalition) noteAnswer(p *driver.Proposal, reason driver.Reason) {
	switch reason {
	case driver.Accepted:
		c.proposals().accepted.add(p)
	case driver.Mismatch, driver.NotPermitted, driver.Malformed, driver.Busy:
		c.proposals().rejected.add(p)
	}
}

// olderToken returns the nth of the tokens that were overheard before the latest, modulo their number.
func (c *Coalition) olderToken(nth uint64) (token driver.Token, found bool) {
	if c.heard < 2 {
		return token, false
	}
	age := 1 + nth%(min(c.heard, rememberedTokens)-1)
	return c.tokens[(c.heard-1-age)%rememberedTokens], true
}
