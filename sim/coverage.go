package sim

import (
	"math"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/mediator/driver"
)

const reasonCount = driver.Stopped + 1

// Coverage counts what runs have tried and reached. Sums of it do not depend on their order.
type Coverage struct {
	// Requests counts the client's, without the read-back.
	Requests uint64
	Commands uint64
	// FallbackCommands counts those of them that the fallback driver proposed.
	FallbackCommands uint64
	// HonestProposals counts those of drivers that had made no move, and HonestStale those of them that lost a race.
	HonestProposals, HonestStale uint64
	// HonestRequests counts the requests given to such drivers in seeded runs with
	// no fault and ample time, and HonestFinished those of them that ended ok.
	HonestRequests, HonestFinished uint64

	rejections [reasonCount]uint64
	moves      [math.MaxUint8 + 1]moveCounts
	faults     [faultCount]uint64
	points     [pointCount]uint64
	paths      [pathCount]uint64
}

type moveCounts struct {
	strikes, handedOver, cutOff uint64
	// answers counts the move's proposals and its refused observations.
	answers [reasonCount]uint64
}

var allMoves = adversary.Moves()

func (c *Coverage) reset() { *c = Coverage{} }

// Add adds other's counts to c.
func (c *Coverage) Add(other *Coverage) {
	c.Requests += other.Requests
	c.Commands += other.Commands
	c.FallbackCommands += other.FallbackCommands
	c.HonestProposals += other.HonestProposals
	c.HonestStale += other.HonestStale
	c.HonestRequests += other.HonestRequests
	c.HonestFinished += other.HonestFinished
	addCounts(c.rejections[:], other.rejections[:])
	addCounts(c.faults[:], other.faults[:])
	addCounts(c.points[:], other.points[:])
	addCounts(c.paths[:], other.paths[:])
	for _, move := range allMoves {
		sum, part := &c.moves[move], &other.moves[move]
		sum.strikes += part.strikes
		sum.handedOver += part.handedOver
		sum.cutOff += part.cutOff
		addCounts(sum.answers[:], part.answers[:])
	}
}

func addCounts(sum, part []uint64) {
	for i, n := range part {
		sum[i] += n
	}
}

// Count is how often a named thing happened.
type Count struct {
	Name  string
	Times uint64
}

// Rejections counts the refused messages, for every reason.
func (c *Coverage) Rejections() []Count { return reasonCounts(&c.rejections) }

func reasonCounts(byReason *[reasonCount]uint64) (counts []Count) {
	for _, reason := range driver.Rejections() {
		counts = append(counts, Count{reason.String(), byReason[reason]})
	}
	return counts
}

// MoveCount is how often a move was made, and what became of it.
type MoveCount struct {
	Move    adversary.Move
	Strikes uint64
	// Accepted counts its proposals that were committed.
	Accepted   uint64
	Rejections []Count
	// HandedOver and CutOff count the requests that it was the last to strike before
	// they went to another driver, or ended for want of one.
	HandedOver, CutOff uint64
}

// Moves has an entry for every move.
func (c *Coverage) Moves() (counts []MoveCount) {
	for _, move := range allMoves {
		m := &c.moves[move]
		counts = append(counts, MoveCount{move, m.strikes, m.answers[driver.Accepted], reasonCounts(&m.answers), m.handedOver, m.cutOff})
	}
	return counts
}

// Faults counts every fault and crash point, and the lies that were told.
func (c *Coverage) Faults() (counts []Count) {
	for f := range faultCount {
		if faults[f].lie == 0 || c.faults[f] > 0 {
			counts = append(counts, Count{f.String(), c.faults[f]})
		}
	}
	for p := pointAny + 1; p < pointCount; p++ {
		counts = append(counts, Count{"crash-" + pointNames[p], c.points[p]})
	}
	return counts
}

// Unexercised says what runs with these options were meant to try, and with these counts have not. It is empty if there is nothing.
func (c *Coverage) Unexercised(options *Options) string {
	lie, lies := faultNamed(options.Lie)
	switch {
	case c.Commands == 0:
		return "no command reached the device, so nothing was exercised"
	case options.Driver != "" && c.Commands == c.FallbackCommands:
		return "only the fallback's commands reached the device, so the driver was not exercised"
	case lies && c.faults[lie] == 0:
		return "the device never had the chance to tell the lie " + options.Lie
	}
	return ""
}

// Paths counts the rare situations that a campaign should reach.
func (c *Coverage) Paths() (counts []Count) {
	for p := range pathCount {
		counts = append(counts, Count{pathNames[p], c.paths[p]})
	}
	return counts
}
