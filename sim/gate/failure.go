package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Check says why a driver failed. Besides the names below it may be a confine.Kind
// (crash, hang, memory, flood, protocol, escape), or the name of a broken safety check.
type Check string

const (
	// WrongProposal is a message that the mediator refused, and that lost no race.
	WrongProposal Check = "wrong-proposal"
	// Stall is a request that the driver left waiting, though nothing stood in its way.
	Stall Check = "stall"
	// OverBudget is a driver that sent too many messages to no effect.
	OverBudget Check = "over-budget"
	// Build is a Go folder that does not compile.
	Build Check = "build"
	// Bound is a measure past its bound, and Regression one too far past the baseline's.
	Bound      Check = "bound"
	Regression Check = "regression"
)

// Failure is a counterexample. What does not apply to its check is zero.
type Failure struct {
	Check Check `json:"check"`
	// Blame is "driver", but for a broken safety check.
	Blame   string `json:"blame"`
	Message string `json:"message"`

	// FoundIn names the run that showed it first. Seed is that run's, if it had one.
	FoundIn string `json:"found_in"`
	Seed    uint64 `json:"seed"`

	Request  *Request  `json:"request"`
	Geometry *Geometry `json:"geometry"`
	// Join is set if the refused proposal was one. Request is then the member at fault.
	Join *Join `json:"join,omitempty"`

	// Reason and Clause are the mediator's. Field is the specification's, or "token", "request", or a measure's key.
	Reason string `json:"reason"`
	Clause string `json:"clause"`
	Field  string `json:"field"`
	// Expected is the value required, or the nearest one permitted. Both are text, since JSON's numbers lose bits.
	Expected string `json:"expected"`
	Proposed string `json:"proposed"`

	// Events are the few lines of the trace that matter.
	Events []string `json:"events"`
	// Stderr is the end of what the driver printed, or the compiler's output. It may hold any bytes.
	Stderr string `json:"stderr"`

	// Nondeterministic says that the driver did not do the same again. The scenario holds what it said that one time.
	Nondeterministic bool `json:"nondeterministic"`
	// Scenario shows the failure again. Path is its file, if it has one, and Replay the command that runs it.
	Scenario *scenario.Scenario `json:"-"`
	Path     string             `json:"scenario"`
	Replay   string             `json:"replay"`
}

// Request is the client's request that the driver failed on.
type Request struct {
	ID          uint64 `json:"id"`
	Op          string `json:"op"`
	LBA         uint64 `json:"lba"`
	Blocks      uint64 `json:"blocks"`
	Durable     bool   `json:"durable"`
	OffsetBytes int    `json:"offset_bytes"`
	// Done counts the blocks that earlier commands had done.
	Done uint64 `json:"done"`
}

// Join is a refused command that was to serve several requests.
type Join struct {
	// Members are the requests, in the command's order. Member is the place of the first at fault, from 0.
	// It is also 0 when the fault is the whole command's.
	Members []uint64 `json:"members"`
	Member  int      `json:"member"`
}

// Geometry is what the driver was told in its Hello.
type Geometry struct {
	BlockBytes  int    `json:"block_bytes"`
	Capacity    uint64 `json:"capacity"`
	MaxTransfer uint64 `json:"max_transfer"`
	MaxZeroes   uint64 `json:"max_zeroes"`
	MaxDiscard  uint64 `json:"max_discard"`
	Slots       int    `json:"slots"`
	TrustFUA    bool   `json:"trust_fua"`
	// Joins is nil for a driver of version 1, which is not told.
	Joins *JoinLimits `json:"joins,omitempty"`
}

// JoinLimits is the rest of the Hello of version 2.
type JoinLimits struct {
	// MaxMembers has the name of each operation as a key.
	MaxMembers   map[string]int `json:"max_members"`
	MaxRanges    int            `json:"max_ranges"`
	AtomicBlocks uint64         `json:"atomic_blocks"`
}

func geometryOf(s *trace.Setup, isVersion2 bool) *Geometry {
	g := &Geometry{s.BlockBytes, uint64(s.Capacity), uint64(s.MaxTransfer), uint64(s.MaxZeroes), uint64(s.MaxDiscard), s.Depth, s.TrustFUA, nil}
	if isVersion2 {
		g.Joins = &JoinLimits{map[string]int{}, cmp.Or(s.MaxRanges, nvme.MaxRanges), uint64(cmp.Or(s.StatedAtomicBlocks, s.AtomicBlocks))}
		for op := trace.Read; op <= trace.Discard; op++ {
			g.Joins.MaxMembers[op.String()] = s.OfferedMembers(op)
		}
	}
	return g
}

func (j *Join) String() string {
	names := make([]string, len(j.Members))
	for i, id := range j.Members {
		if names[i] = "r" + decimal(id); i == j.Member {
			names[i] = "[" + names[i] + "]"
		}
	}
	return strings.Join(names, " ")
}

func (l *JoinLimits) String() string {
	var members []string
	for op := trace.Read; op <= trace.Discard; op++ {
		members = append(members, fmt.Sprint(op, " ", l.MaxMembers[op.String()]))
	}
	return fmt.Sprintf("most members: %s; most ranges %d; atomic blocks %d", strings.Join(members, ", "), l.MaxRanges, l.AtomicBlocks)
}

func (r *Request) String() string {
	text := fmt.Sprintf("r%d: %s", r.ID, r.Op)
	if r.Blocks > 0 {
		text += fmt.Sprintf(" of %s at LBA %d", words.Plural(r.Blocks, "block"), r.LBA)
	}
	if r.Durable {
		text += ", durable"
	}
	if r.OffsetBytes > 0 {
		text += fmt.Sprintf(", buffer offset %d", r.OffsetBytes)
	}
	if r.Done > 0 {
		text += fmt.Sprintf(", %s done", words.Grouped(r.Done))
	}
	return text
}

func (g *Geometry) String() string {
	return fmt.Sprintf("%d blocks of %d bytes; slots %d; limits: transfer %d, write-zeroes %d, discard %d; trust FUA %t",
		g.Capacity, g.BlockBytes, g.Slots, g.MaxTransfer, g.MaxZeroes, g.MaxDiscard, g.TrustFUA)
}

// cause is what failures are grouped by, and what must stay the same while one is made smaller.
func (f *Failure) cause() string { return string(f.Check) + "/" + f.Field }

const (
	maxBuildLines = 60
	maxShownSteps = 24
	labelWidth    = 10
)

// String returns the counterexample as lines of text. All that came from the driver is
// escaped and stands behind a label or a bar, so that it is safe on a terminal and in a CI log.
func (f *Failure) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s\n", f.Check, words.Inert(f.Message))
	row := func(label string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				fmt.Fprintf(&out, "  %-*s%s\n", labelWidth, label, words.Inert(line))
				label = ""
			}
		}
	}
	if f.Request != nil {
		row("request", f.Request.String())
	}
	if f.Join != nil {
		row("join", f.Join.String())
	}
	if f.Geometry != nil {
		row("geometry", f.Geometry.String())
	}
	if f.Geometry != nil && f.Geometry.Joins != nil {
		row("", f.Geometry.Joins.String())
	}
	row("reason", f.Reason)
	row("clause", f.Clause)
	row("field", f.Field)
	row("expected", f.Expected)
	row("proposed", f.Proposed)
	row("events", f.Events...)
	row("steps", f.steps()...)
	if lines := words.Quoted(f.Stderr); f.Check == Build {
		row("compiler", lines[:min(len(lines), maxBuildLines)]...)
	} else {
		row("stderr", lastOfStderr(lines)...)
	}
	row("found in", f.FoundIn)
	if f.Nondeterministic {
		row("note", "the driver is not deterministic: given the same events again, it answered otherwise")
	}
	if f.Replay == "" {
		row("scenario", f.Path)
	} else {
		fmt.Fprintf(&out, "  %-*s%s\n", labelWidth, "replay", words.Defuse(f.Replay)) // quoted already, and no use if cut
	}
	return out.String()
}

// lastOfStderr takes quoted lines. It keeps the one that says why Go panicked, which the stack would push out.
func lastOfStderr(lines []string) []string {
	cut := max(len(lines)-words.MaxStderrLines, 0)
	for _, line := range slices.Backward(lines[:cut]) {
		if strings.HasPrefix(line, "| panic: ") || strings.HasPrefix(line, "| fatal error: ") {
			return append([]string{line, "..."}, lines[cut+2:]...)
		}
	}
	return lines[cut:]
}

func (f *Failure) steps() (lines []string) {
	if f.Scenario == nil {
		return nil
	}
	steps := f.Scenario.Steps
	if hidden := len(steps) - maxShownSteps; hidden > 0 {
		lines, steps = []string{"(" + words.Plural(uint64(hidden), "step") + " before these)"}, steps[hidden:]
	}
	for _, step := range steps {
		lines = append(lines, step.String())
	}
	return lines
}

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }
