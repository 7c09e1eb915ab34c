package explore

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// Bounds say how much may happen in one run.
type Bounds struct {
	// Requests are submitted in order, each at any moment.
	Requests int
	// Slots is the mediator's depth.
	Slots   int
	Drivers int
	// Moves counts hostile moves, of all drivers together.
	Moves int
	// Crashes counts crashes and power cuts together.
	Crashes int
	// Expiries is how often the clock may jump by a token's lifetime.
	Expiries int
	// Batches makes the log a folder, and lets any two proposals of a driver go as one batch.
	Batches bool
}

// DefaultBounds returns the bounds of "doorbell explore" with no flags.
func DefaultBounds() Bounds {
	return Bounds{Requests: 2, Slots: 2, Drivers: 2, Moves: 2, Crashes: 1, Expiries: 1}
}

// validate holds a run well short of the mediator's budgets and timeouts, which fingerprints rely on.
func (b Bounds) validate() (err error) {
	for _, bound := range []struct {
		name               string
		value, least, most int
	}{
		{"requests", b.Requests, 1, 4}, {"slots", b.Slots, 1, 4}, {"drivers", b.Drivers, 1, 4},
		{"moves", b.Moves, 0, 4}, {"crashes", b.Crashes, 0, 3}, {"expiries", b.Expiries, 0, 2},
	} {
		if bound.value < bound.least || bound.value > bound.most {
			err = errors.Join(err, fmt.Errorf("%s is %d: want %d to %d", bound.name, bound.value, bound.least, bound.most))
		}
	}
	return err
}

// segmentBytes holds the start and one intent, so that a batch has a rotation in it.
const segmentBytes = 384

func (b Bounds) setting(enforced *spec.Spec) scenario.Scenario {
	s := scenario.Scenario{Device: scenario.Device{TransferPages: 2}, Mediator: scenario.Mediator{Depth: b.Slots}}
	if b.Batches {
		s.Mediator.LogSegmentBytes = segmentBytes
	}
	for id := range scenario.DriverID(b.Drivers) {
		s.Drivers = append(s.Drivers, scenario.Driver{ID: id + 1, Name: "reference"})
	}
	if source := enforced.Source(); source != spec.NVMe().Source() {
		s.Spec = source
	}
	return s
}

// requestPairs have every operation, and each way that two requests can affect each other.
// A command holds 16 blocks.
var requestPairs = [][]scenario.Step{
	// They overlap, and the second goes as two pieces.
	{{Verb: scenario.Write, LBA: 8, Blocks: 2}, {Verb: scenario.Read, LBA: 8, Blocks: 17}},
	// The second may have to make the first durable.
	{{Verb: scenario.Write, LBA: 8, Blocks: 2}, {Verb: scenario.Flush}},
	// They overlap in part, and the first must be durable.
	{{Verb: scenario.Write, LBA: 8, Blocks: 2, Durable: true}, {Verb: scenario.WriteZeroes, LBA: 9, Blocks: 2}},
	// They share only the slots.
	{{Verb: scenario.Discard, LBA: 8, Blocks: 2}, {Verb: scenario.Read, LBA: 11, Blocks: 1}},
}

// workloads returns each mix, repeated to the number of requests, under each way to share it among the drivers.
func (b Bounds) workloads(enforced *spec.Spec) (all [][]scenario.Step) {
	for _, mix := range requestPairs {
		mix = fit(mix, generate.VocabularyOf(enforced, nil))
		// A lone request takes each shape in turn.
		for first := 0; first < len(mix); first += b.Requests {
			for _, owners := range ownerships(b.Requests, b.Drivers) {
				var requests []scenario.Step
				for i, owner := range owners {
					request := mix[(first+i)%len(mix)]
					request.Request, request.Driver = scenario.RequestID(i+1), owner
					requests = append(requests, request)
				}
				if !slices.ContainsFunc(all, func(other []scenario.Step) bool { return slices.Equal(other, requests) }) {
					all = append(all, requests)
				}
			}
		}
	}
	return all
}

// fit keeps a mix to the requests that the specification speaks of.
func fit(mix []scenario.Step, vocabulary generate.Vocabulary) (fitted []scenario.Step) {
	for _, request := range mix {
		usage := vocabulary[request.Verb]
		if !usage.Defined {
			continue
		}
		request.Durable = request.Durable && usage.Durable
		if !usage.Pieces {
			request.Blocks = min(request.Blocks, 2)
		}
		fitted = append(fitted, request)
	}
	return fitted
}

// ownerships lists the ways to give requests to drivers. The drivers are alike, so
// they are numbered in the order in which they get their first.
func ownerships(requests, drivers int) [][]scenario.DriverID {
	if requests == 1 {
		return [][]scenario.DriverID{{1}}
	}
	var all [][]scenario.DriverID
	for _, earlier := range ownerships(requests-1, drivers) {
		for owner := range min(slices.Max(earlier)+1, scenario.DriverID(drivers)) {
			all = append(all, append(slices.Clone(earlier), owner+1))
		}
	}
	return all
}
