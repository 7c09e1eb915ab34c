package regen

import (
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
)

// Result is the outcome of a [Run]. It is saved as regen.json.
type Result struct {
	Format  string      `json:"format"`
	Version int         `json:"version"`
	Verdict sim.Verdict `json:"verdict"`
	// Blame, with a violation, is "spec" or "generator".
	Blame   string `json:"blame"`
	Message string `json:"message"`
	Folder  string `json:"folder"`

	Reference *gate.Result `json:"reference"`
	// Previous is round 0: how the driver that was carried forward fares under the new blueprint.
	Previous *Round    `json:"previous,omitempty"`
	Rounds   []*Round  `json:"rounds"`
	Accepted *Accepted `json:"accepted"`

	// These are copied from the last gate that ran, under the JSON keys that all commands share.
	Runs       uint64            `json:"runs"`
	Requests   uint64            `json:"requests"`
	Digest     string            `json:"digest"`
	Rejections map[string]uint64 `json:"rejections"`
	Failures   []gate.Failure    `json:"violations"`
}

// Accepted is the driver to ship.
type Accepted struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	Round  int    `json:"round"`
	// Change and Gain are its round's Change and HeldBack.
	Change *CodeChange `json:"change,omitempty"`
	Gain   *Gain       `json:"gain,omitempty"`
}

// Outcome is how a round ended. The names are stable.
type Outcome string

// The outcomes, by how far the round got.
const (
	Unfinished       Outcome = "unfinished"
	GeneratorFailed  Outcome = "generator-failed"
	NoDriver         Outcome = "no-driver"
	Unchanged        Outcome = "unchanged"
	NotBuilt         Outcome = "not-built"
	BrokeModules     Outcome = "broke-modules"
	FailedGate       Outcome = "failed-gate"
	Undecided        Outcome = "inconclusive"
	NoGain           Outcome = "no-gain"
	FailedFreshSeeds Outcome = "failed-fresh-seeds"
	Qualified        Outcome = "qualified"
	FailedHeldBack   Outcome = "failed-held-back"
	Passed           Outcome = "accepted"
)

// Round is one run of the generator, and the result of gating its driver.
type Round struct {
	Number  int     `json:"round"`
	Outcome Outcome `json:"outcome"`
	Message string  `json:"message"`
	Folder  string  `json:"folder"`
	// Notes say what of the generator's work was ignored.
	Notes []string `json:"notes"`
	// BuildOutput comes from the compiler or the driver, and may hold any bytes.
	BuildOutput string `json:"build_output"`
	// Gate is the result of the round's last gate. FreshSeed is zero unless the driver got as far as
	// the fresh seeds.
	Gate      *gate.Result `json:"gate"`
	FreshSeed uint64       `json:"fresh_seed"`
	Proposal  *Proposal    `json:"proposal"`

	ModulesProposal *ModulesProposal `json:"modules_proposal,omitempty"`
	Breaches        []Breach         `json:"breaches,omitempty"`
	Change          *CodeChange      `json:"change,omitempty"`
	// Gain is on the part of the workload that the generator is shown, and HeldBack on the rest.
	Gain     *Gain `json:"gain,omitempty"`
	HeldBack *Gain `json:"held_back,omitempty"`
}

func newResult(folder string) *Result {
	return &Result{Format: "doorbell-regen", Version: 1, Folder: folder, Rounds: []*Round{}, Rejections: map[string]uint64{}, Failures: []gate.Failure{}}
}

func (r *Result) conclude(verdict sim.Verdict, blame, message string) {
	r.Verdict, r.Blame, r.Message = verdict, blame, message
}

func (r *Result) copyCounts(last *gate.Result) {
	r.Runs, r.Requests, r.Digest, r.Rejections, r.Failures = last.Runs, last.Requests, last.Digest, last.Rejections, last.Failures
}

func (r *Round) end(outcome Outcome, message string) {
	r.Outcome, r.Message = outcome, words.Inert(message)
}

func (r *Round) note(what string, items []string) {
	if len(items) > 0 {
		r.Notes = append(r.Notes, words.Inert(what+": "+strings.Join(items, ", ")))
	}
}

func (r *Round) endIfUnfinished() {
	if r.Outcome == "" {
		r.end(Unfinished, "the round was cut short")
	}
}

func (r *Round) name() string {
	if r.Number == 0 {
		return "previous"
	}
	return fmt.Sprint("round ", r.Number)
}
