package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// MarshalJSON writes every count above zero by its name, so that sums can be kept and added elsewhere.
func (c Coverage) MarshalJSON() ([]byte, error) {
	counts := map[string]uint64{}
	c.eachCounter(func(name string, counter *uint64) {
		if *counter > 0 {
			counts[name] = *counter
		}
	})
	return json.Marshal(counts)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *Coverage) UnmarshalJSON(data []byte) error {
	var counts map[string]uint64
	if err := json.Unmarshal(data, &counts); err != nil {
		return err
	}
	*c = Coverage{}
	c.eachCounter(func(name string, counter *uint64) {
		*counter = counts[name]
		delete(counts, name)
	})
	if unknown := slices.Sorted(maps.Keys(counts)); len(unknown) > 0 {
		return fmt.Errorf("nothing is counted as %q", unknown[0])
	}
	return nil
}

func (c *Coverage) eachCounter(visit func(name string, counter *uint64)) {
	visit("requests", &c.Requests)
	visit("commands", &c.Commands)
	visit("fallback commands", &c.FallbackCommands)
	visit("honest proposals", &c.HonestProposals)
	visit("honest stale", &c.HonestStale)
	visit("honest requests", &c.HonestRequests)
	visit("honest finished", &c.HonestFinished)
	for reason := range reasonCount {
		visit("rejection "+reason.String(), &c.rejections[reason])
	}
	for f := range faultCount {
		visit("fault "+f.String(), &c.faults[f])
	}
	for p := range pointCount {
		visit("crash "+pointNames[p], &c.points[p])
	}
	for p := range pathCount {
		visit("path "+pathNames[p], &c.paths[p])
	}
	for _, move := range allMoves {
		name, counts := "move "+move.String(), &c.moves[move]
		visit(name, &counts.strikes)
		visit(name+" handed-over", &counts.handedOver)
		visit(name+" cut-off", &counts.cutOff)
		for reason := range reasonCount {
			visit(name+" "+reason.String(), &counts.answers[reason])
		}
	}
}
