package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	// commonSizes is how many sizes a description lists.
	commonSizes = 3
	// maxStreams is how many interleaved sequential streams a description can follow.
	maxStreams = 8
)

// Describe returns a few lines of text on what the workload is made of: the mix of operations, the
// sizes of reads and of writes, and how sequential they are. It takes one pass, in bounded memory.
func (w *Workload) Describe() (string, error) {
	if w.requests == 0 {
		return "", errNotMade
	}
	counts, durable := map[scenario.Verb]uint64{}, map[scenario.Verb]uint64{}
	patterns := map[scenario.Verb]*pattern{scenario.Read: newPattern(), scenario.Write: newPattern()}
	err := w.each(func(r Request) error {
		counts[r.Verb]++
		if r.Durable {
			durable[r.Verb]++
		}
		if p := patterns[r.Verb]; p != nil {
			p.add(r)
		}
		return nil
	})
	if err != nil {
		return "", err
	}

	var mix []string
	for _, verb := range verbs {
		if counts[verb] == 0 {
			continue
		}
		part := fmt.Sprintf("%s %v", percent(counts[verb], w.requests), verb)
		if verb == scenario.Write || durable[verb] > 0 {
			part += fmt.Sprintf(" (%s of them durable)", percent(durable[verb], counts[verb]))
		}
		mix = append(mix, part)
	}
	text := "mix: " + strings.Join(mix, ", ") + "\n"
	for _, verb := range verbs {
		if p := patterns[verb]; p != nil && counts[verb] > 0 {
			text += fmt.Sprintf("%v sizes: %s\n%[1]v order: %[3]s\n", verb, p.describeSizes(), p.describeOrder())
		}
	}
	return text, nil
}

// pattern gathers the sizes and the order of the requests of one kind.
type pattern struct {
	requests uint64
	// bySectors counts the requests of each size. There are at most maxFilledSectors sizes.
	bySectors map[uint64]uint64
	// streamEnds has the sector at which each recent stream stopped, the latest first.
	streamEnds []uint64
	// sequential counts the requests that continue the latest stream, and streamed those that continue any.
	sequential, streamed uint64
}

func newPattern() *pattern { return &pattern{bySectors: map[uint64]uint64{}} }

func (p *pattern) add(r Request) {
	p.requests++
	p.bySectors[r.Sectors]++
	stream := slices.Index(p.streamEnds, r.Sector)
	if stream == 0 {
		p.sequential++
	}
	if stream >= 0 {
		p.streamed++
		p.streamEnds = slices.Delete(p.streamEnds, stream, stream+1)
	}
	p.streamEnds = slices.Insert(p.streamEnds[:min(len(p.streamEnds), maxStreams-1)], 0, r.Sector+r.Sectors)
}

func (p *pattern) describeSizes() string {
	size := func(sectors uint64) string { return words.Size(sectors * SectorBytes) }
	sizes := slices.Sorted(maps.Keys(p.bySectors))
	if len(sizes) == 1 {
		return "all " + size(sizes[0])
	}
	smallest, largest := sizes[0], sizes[len(sizes)-1]
	slices.SortStableFunc(sizes, func(a, b uint64) int { return cmp.Compare(p.bySectors[b], p.bySectors[a]) })
	var common []string
	for _, sectors := range sizes[:min(len(sizes), commonSizes)] {
		common = append(common, fmt.Sprintf("%s (%s)", size(sectors), percent(p.bySectors[sectors], p.requests)))
	}
	return fmt.Sprintf("%s; from %s to %s", strings.Join(common, ", "), size(smallest), size(largest))
}

// describeOrder leaves the first request out of the shares, since it has none to follow.
func (p *pattern) describeOrder() string {
	if p.requests == 1 {
		return "there is only one"
	}
	return fmt.Sprintf("%s start where the one before ended, %s continue one of the last %d streams",
		percent(p.sequential, p.requests-1), percent(p.streamed, p.requests-1), maxStreams)
}

// percent keeps 0% for none and 100% for all, so that rounding hides no rare request.
func percent(part, whole uint64) string {
	share := 100 * float64(part) / float64(whole)
	switch {
	case part > 0 && share < 1:
		return "<1%"
	case part < whole && share > 99:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", share)
}
