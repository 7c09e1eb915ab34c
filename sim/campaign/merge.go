package campaign

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
)

const shardFormat = "doorbell-shard"

// Part is all that [Merge] needs of one shard's result.
type Part struct {
	name  string
	state *state
}

// MarshalJSON writes the value of the key "shard" in a report.
func (p *Part) MarshalJSON() ([]byte, error) { return json.Marshal(p.state.sealed()) }

// ReadParts reads the JSON reports of shards: one, or several joined end to end.
func ReadParts(path string) ([]*Part, error) {
	var parts []*Part
	data, err := readText(path)
	if err == nil {
		parts, err = parseParts(path, data)
	}
	if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return parts, err
}

func parseParts(name string, data []byte) (parts []*Part, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var report struct{ Shard json.RawMessage }
		switch err := decoder.Decode(&report); {
		case err == io.EOF && len(parts) > 0:
			return parts, nil
		case err == io.EOF, err == io.ErrUnexpectedEOF:
			return nil, errors.New("it is empty or cut short, as when the shard was killed or is still running")
		case err != nil:
			return nil, fmt.Errorf("it is not the standard output of run --shard I/N --json: %w", err)
		case report.Shard == nil:
			return nil, errors.New(`it has no key "shard", so it is not from run --shard I/N --json`)
		}
		s, err := parseState(shardFormat, report.Shard)
		if err != nil {
			return nil, err
		}
		parts = append(parts, &Part{name, s})
	}
}

// MergeConfig says how to merge.
type MergeConfig struct {
	// Sim replays each failure's scenario, for its evidence. It need only be set
	// for a campaign that had its own checks.
	Sim sim.Options
	// OutDir is as in [Config].
	OutDir string
}

// Merge returns the summary that [Run] would have without shards, but for Elapsed,
// which is zero. It takes every shard of one campaign, finished, once and in any order.
// They may be from an earlier version of Doorbell, if all are from the same.
// With an error from writing a scenario the summary is still whole.
func Merge(parts []*Part, config MergeConfig) (*Summary, error) {
	if len(parts) == 0 || slices.Contains(parts, nil) {
		return nil, errors.New("there is no shard to merge, or a summary that is not of a shard")
	}
	parts = slices.Clone(parts)
	slices.SortStableFunc(parts, func(a, b *Part) int { return cmp.Compare(a.state.Index, b.state.Index) })
	if err := checkWhole(parts); err != nil {
		return nil, err
	}
	var sum totals
	for _, p := range parts {
		if err := sum.addState(p.state); err != nil {
			return nil, fmt.Errorf("%v: %w", p, err)
		}
	}
	summary, id := sum.summary(), &parts[0].state.Campaign
	summary.FirstSeed = id.FirstSeed
	for i := range summary.Failures {
		summary.Failures[i].regainEvidence(config.Sim)
	}
	summary.setVerdict(&sim.Options{Driver: id.Driver, Lie: id.Lie}, strings.Fields(id.Moves))
	return summary, summary.saveScenarios(config.OutDir)
}

// String names the shard, and its file if it has one.
func (p *Part) String() string {
	if p.name == "" {
		return fmt.Sprintf("shard %d/%d", p.state.Index, p.state.Count)
	}
	return fmt.Sprintf("%s (shard %d/%d)", words.Printable(p.name), p.state.Index, p.state.Count)
}

// checkWhole refuses parts that are not exactly the finished shards of one campaign. It takes them in order.
func checkWhole(parts []*Part) error {
	first := parts[0]
	for i, p := range parts {
		s, mismatch := p.state, first.state.Campaign.mismatch(&p.state.Campaign)
		switch {
		case mismatch != nil:
			return fmt.Errorf("%v is not of the same campaign as %v: %w", p, first, mismatch)
		case s.Count != first.state.Count:
			return fmt.Errorf("%v is not of the same split as %v", p, first)
		case i > 0 && s.Index == parts[i-1].state.Index:
			return fmt.Errorf("%v and %v are the same shard", parts[i-1], p)
		case s.Campaign.Seeds == 0:
			return fmt.Errorf("%v ran for a duration, so the shards' seeds are not one range; give them --seeds", p)
		case s.Interrupted || s.Progress.runs() < s.wanted():
			return fmt.Errorf("%v ended after %d of its %s: %s", p, s.Progress.runs(), words.Plural(s.wanted(), "seed"), s.whyUnfinished())
		}
	}
	if lacking := first.state.Count - uint64(len(parts)); lacking > 0 {
		return fmt.Errorf("%d of %s missing: %s", lacking, words.Plural(first.state.Count, "shard"), missingShards(parts))
	}
	return nil
}

func (s *state) whyUnfinished() string {
	for _, f := range s.Failures {
		if f.Check == check.Livelock && f.Blame == "" {
			return words.Printable(string(f.Message))
		}
	}
	if !s.Interrupted {
		return "its time was up"
	}
	return "it was interrupted; run it again, or resume it from its checkpoint"
}

// missingShards lists them as ranges, the way that a job array takes them.
func missingShards(parts []*Part) string {
	var ranges []string
	last := uint64(0)
	reach := func(end uint64) {
		if end == last+1 {
			ranges = append(ranges, fmt.Sprint(end))
		} else if end > last {
			ranges = append(ranges, fmt.Sprintf("%d-%d", last+1, end))
		}
	}
	for _, p := range parts {
		reach(p.state.Index - 1)
		last = p.state.Index
	}
	reach(parts[0].state.Count)
	return strings.Join(ranges, ",")
}

// regainEvidence leaves the failure without any if its scenario needs a driver or a check that is not here.
func (f *Failure) regainEvidence(options sim.Options) {
	if f.Scenario == nil {
		return
	}
	result, err := new(minimize.Runner).Run(f.Scenario, options)
	if err == nil && result.Broke(f.Check) != nil {
		f.Evidence = &Evidence{*result.Trace, *result.Broke(f.Check)}
	}
}
