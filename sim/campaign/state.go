package campaign

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	stateVersion = 1
	// maxStateBytes leaves room for a few of the longest scenarios.
	maxStateBytes = 128 << 20
)

// state is a campaign so far, in the one stored form that checkpoints and shards share.
type state struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Checksum is of all the rest. It guards against accident, not forgery.
	Checksum string   `json:"checksum"`
	Campaign identity `json:"campaign"`
	Index    uint64   `json:"index"`
	Count    uint64   `json:"count"`

	Progress progress `json:"progress"`
	// Elapsed is only in a checkpoint, and Interrupted only in a shard.
	Elapsed     time.Duration `json:"elapsed_ns,omitzero"`
	Interrupted bool          `json:"interrupted,omitzero"`

	totals
	// Failures are as they were found in a checkpoint, and as they were minimized in a shard.
	Failures []storedFailure `json:"failures,omitzero"`
}

// state returns a copy of the campaign as it stands.
func (c *campaign) state(format string) *state {
	c.lock.Lock()
	defer c.lock.Unlock()
	s := &state{
		Format: format, Version: stateVersion, Campaign: c.identity, Index: max(c.config.Shard.Index, 1), Count: max(c.config.Shard.Count, 1),
		Progress: c.progress.clone(), totals: c.totals,
	}
	s.Workload = cloned(s.Workload)
	for i := range c.totals.findings {
		s.Failures = append(s.Failures, store(&c.totals.findings[i]))
	}
	return s
}

// sealed returns the state with its checksum, which does not depend on how the JSON is laid out.
func (s state) sealed() *state {
	s.Checksum = ""
	data, _ := json.Marshal(&s) // the same error comes when the state is written
	s.Checksum = hashText(string(data))
	return &s
}

// parseState reads a state of the given format.
func parseState(format string, data []byte) (*state, error) {
	var head struct {
		Format  string
		Version int
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return nil, fmt.Errorf("it is not a whole %s: %w", format, err)
	case head.Format != format:
		return nil, fmt.Errorf("it is not a %s", format)
	case head.Version != stateVersion:
		return nil, fmt.Errorf("version %d is unknown; this doorbell reads a %s up to version %d", head.Version, format, stateVersion)
	}
	s := new(state)
	err := json.Unmarshal(data, s)
	if err == nil {
		err = s.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or from a later version of Doorbell: %w", err)
	}
	return s, nil
}

func (s *state) validate() error {
	switch {
	case s.sealed().Checksum != s.Checksum:
		return errors.New("its checksum is wrong")
	case s.Index < 1 || s.Index > s.Count:
		return fmt.Errorf("there is no shard %d of %d", s.Index, s.Count)
	case !s.Progress.valid() || s.Campaign.Seeds > 0 && s.Progress.Frontier > s.wanted():
		return errors.New("it has run seeds that are not its own")
	}
	return nil
}

// wanted is how many seeds the state's shard has.
func (s *state) wanted() uint64 {
	return (&Config{Seeds: s.Campaign.Seeds, Shard: Shard{s.Index, s.Count}}).Runs()
}
