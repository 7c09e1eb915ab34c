package generate

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/internal/specs"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// MaxPendingOnBlock is the most requests that a client keeps pending on one block.
// Beyond it Porcupine may find no answer.
const MaxPendingOnBlock = 8

// Request draws a client's request, for its caller to name and give to a driver.
func (m *Mix) Request(s *choice.Source) scenario.Step {
	if m.parts != nil {
		return m.nextPart(s)
	}
	if m.HasTrains() {
		return m.nextCar(s)
	}
	step := scenario.Step{Verb: choice.Pick(s, m.verbs...)}
	if step.Verb == scenario.Flush {
		return step
	}
	usage := m.vocabulary[step.Verb]
	limit, long := m.drawLong(s, step.Verb)
	step.Blocks = uint64(s.Between(1, m.shortBlocks))
	if long > 0 {
		step.Blocks = long
	} else if m.LongLived && step.Verb == scenario.Discard {
		step.Blocks = longLifePieces
	}
	if !usage.Pieces {
		step.Blocks = min(step.Blocks, limit)
	}
	step.Blocks = min(step.Blocks, m.window.blocks)

	zone := choice.Pick(s, m.zones...)
	step.LBA = min(zone.start+s.Below(zone.blocks), m.window.start+m.window.blocks-step.Blocks)
	if step.Verb == scenario.Write || step.Verb == scenario.WriteZeroes {
		step.Durable = usage.Durable && s.OneIn(m.durableOdds)
	}
	m.drawBuffer(s, &step)
	if m.Focus != NoFocus {
		m.focusRequest(s, &step, limit)
	}
	return step
}

func (m *Mix) drawBuffer(s *choice.Source, step *scenario.Step) {
	if step.Verb == scenario.Read || step.Verb == scenario.Write {
		if s.OneIn(m.offsetOdds) {
			step.OffsetBytes = choice.Pick(s, 512, 4, nvme.PageBytes-4, nvme.PageBytes-512, 4*s.Between(1, nvme.PageBytes/4-1))
		}
		step.Scatter = s.OneIn(m.scatterOdds)
	}
}

// manyRequests is more than any seed has, unless its length is given.
const manyRequests = 10_000

// drawLong returns one command's limit, and now and then a length near some limit.
func (m *Mix) drawLong(s *choice.Source, verb scenario.Verb) (limit, blocks uint64) {
	perPage := uint64(nvme.PageBytes / m.Device.BlockBytes)
	limit = faultybus.Limit(&m.Device, verb)
	switch {
	case !s.OneIn(m.longOdds):
		return limit, 0
	// Drivers cut these at ever new places, and the checks keep each. So a longer run has no more of them.
	case m.Requests >= 2*manyRequests && verb >= scenario.WriteZeroes && limit > 256 && !s.OneIn(m.Requests/manyRequests):
		return limit, 0
	case verb == scenario.Discard:
		return limit, min(choice.Pick[uint64](s, 300, uint64(nvme.MaxRangeBlocks), uint64(nvme.MaxRangeBlocks)+1, 1<<33, limit+1), 3*limit)
	case m.Device.TransferPages > 512 && verb != scenario.WriteZeroes:
		// A list page holds 512 entries, and PRP1 one more.
		return limit, choice.Pick[uint64](s, 514, 513, 512, 1024, 1025, uint64(s.Between(500, 1100))) * perPage
	}
	return limit, choice.Pick(s, limit+1, limit, limit-1, 2*limit, 1+s.Below(3*limit))
}

// Usage is how far a specification speaks of one kind of request.
type Usage struct{ Defined, Durable, Pieces bool }

// Covers reports whether the specification defines such a request.
func (u Usage) Covers(durable bool) bool { return u.Defined && (u.Durable || !durable) }

// Vocabulary has a usage for each verb that submits a request.
type Vocabulary [scenario.Discard + 1]Usage

// VocabularyOf keeps a drawn workload to the requests that the specification speaks of, and the device has.
func VocabularyOf(s *spec.Spec, profile *scenario.Profile) (v Vocabulary) {
	for verb, op := range [...]spec.Operation{
		scenario.Read: spec.Read, scenario.Write: spec.Write, scenario.Flush: spec.Flush,
		scenario.WriteZeroes: spec.WriteZeroes, scenario.Discard: spec.Discard,
	} {
		// What the NVMe specification defines is under test, so it is not asked.
		if op != 0 && specs.MeansNVMe(s) {
			v[verb] = Usage{Defined: true, Durable: op == spec.Write || op == spec.WriteZeroes, Pieces: op != spec.Flush}
		} else if op != 0 && s.Defines(op, false) {
			v[verb] = Usage{Defined: true, Durable: s.Defines(op, true), Pieces: s.AllowsPieces(op)}
		}
	}
	if profile != nil && profile.NoWriteZeroes {
		v[scenario.WriteZeroes] = Usage{}
	}
	if profile != nil && profile.NoDiscard {
		v[scenario.Discard] = Usage{}
	}
	return v
}
