package campaign

import "slices"

// progress says which of a campaign's runs have ended, by their places in it: all
// before the frontier but the gaps. Runs start in order, so there are never more
// gaps than there were jobs.
type progress struct {
	Frontier uint64   `json:"frontier"`
	Gaps     []uint64 `json:"gaps,omitempty"`
}

func (p *progress) runs() uint64 { return p.Frontier - uint64(len(p.Gaps)) }

func (p *progress) clone() progress { return progress{p.Frontier, slices.Clone(p.Gaps)} }

func (p *progress) add(place uint64) {
	if i, isGap := slices.BinarySearch(p.Gaps, place); isGap {
		p.Gaps = slices.Delete(p.Gaps, i, i+1)
		return
	}
	for ; p.Frontier < place; p.Frontier++ {
		p.Gaps = append(p.Gaps, p.Frontier)
	}
	p.Frontier++
}

// missing returns the place of the i-th run that has not ended.
func (p *progress) missing(i uint64) uint64 {
	if i < uint64(len(p.Gaps)) {
		return p.Gaps[i]
	}
	return p.runs() + i
}

func (p *progress) valid() bool {
	limit := p.Frontier
	for _, gap := range slices.Backward(p.Gaps) {
		if gap >= limit {
			return false
		}
		limit = gap
	}
	return true
}
