package spec

import (
	"slices"

	"github.com/doorbell/doorbell/spec/internal/envelope"
	"github.com/doorbell/doorbell/spec/internal/syntax"
)

// Envelope is the result of [Check]: whether a specification meets each of the six conditions
// under which a mediator can enforce it. The paper calls them the mediability envelope.
type Envelope struct {
	Conditions []Condition `json:"conditions"`
	// Notes are worth knowing, and fail no condition.
	Notes []string `json:"notes"`
}

// Holds reports whether every condition holds.
func (e *Envelope) Holds() bool {
	return !slices.ContainsFunc(e.Conditions, func(c Condition) bool { return !c.Holds })
}

// Condition is the result for one condition.
type Condition struct {
	// Name is legibility, observability, correlatability, completeness,
	// enumerability or durability.
	Name string `json:"name"`
	// Title is the name in full, such as "spec-input observability".
	Title    string    `json:"title"`
	Holds    bool      `json:"holds"`
	Findings []Finding `json:"findings"`
	// Deployment is the part of the condition that only a deployment can settle.
	Deployment string `json:"deployment"`
}

// Finding is one reason why a condition fails.
type Finding struct {
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Clause  string `json:"clause"`
	Message string `json:"message"`
}

// Check tests a specification against the six conditions, from its clauses alone. Unlike
// [Compile], it accepts a specification of something other than a block device. The error, an
// [*Error], is only for a malformed specification.
func Check(file string, source []byte) (*Envelope, error) {
	tree, flaw := syntax.Parse(source)
	if flaw != nil {
		return nil, errorIn(file, flaw)
	}
	result := &Envelope{Notes: envelope.Notes(tree)}
	for _, c := range envelope.Check(tree) {
		findings := []Finding{}
		for _, f := range c.Findings {
			findings = append(findings, Finding{f.Line, f.Column, f.Text, f.Message})
		}
		result.Conditions = append(result.Conditions, Condition{c.Name, c.Title, len(findings) == 0, findings, c.Deployment})
	}
	return result, nil
}
