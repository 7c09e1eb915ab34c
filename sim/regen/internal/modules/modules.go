// Package modules holds a Go driver to the design that its owner wrote down: which files make up
// each module, which declarations it offers, and which other modules it may use.
//
// [Parse] reads a design (parse.go, offer.go), and [Compare] says how two differ. [Design.Check]
// type-checks a driver (typecheck.go), compares each offer with the real declaration (interfaces.go),
// and follows every name that crosses from one module to another (uses.go).
//
// This keeps a design from wearing away. It is no sandbox: the mediator and the confinement are what
// a hostile driver is up against.
package modules

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
)

// Design is the content of a modules file.
type Design struct {
	// Rules hold for the whole driver. Like a module's, they are for the generator to read, and nothing checks them.
	Rules   []string
	Modules []*Module
}

// Module is a set of files of the driver's one package.
type Module struct {
	Name           string
	Purpose, Rules []string
	// Files are names, or patterns for [path.Match].
	Files  []string
	Offers []*Offer
	Uses   []string
	// Concerns are what the module has to follow when it changes: fields and operations of the specification, and the other inputs.
	Concerns []string

	line, usesLine int
}

// The inputs that may concern a module, besides the parts of the specification.
const (
	PlanTopic     = "plan"
	ProfileTopic  = "profile"
	WorkloadTopic = "workload"
)

// Names lists the modules, in the order of the file. A nil design has none.
func (d *Design) Names() []string { return d.namesWhere(func(*Module) bool { return true }) }

// ConcernedBy names the modules that any of the topics concerns.
func (d *Design) ConcernedBy(topics ...string) []string {
	return d.namesWhere(func(m *Module) bool {
		return slices.ContainsFunc(topics, func(topic string) bool { return slices.Contains(m.Concerns, strings.ToLower(topic)) })
	})
}

// Touched names the modules that have a Go file which differs between two drivers, or is in only one.
func (d *Design) Touched(before, after filetree.Files) []string {
	changed := filetree.Differing(before, after)
	return d.namesWhere(func(m *Module) bool { return slices.ContainsFunc(changed, m.has) })
}

func (d *Design) namesWhere(holds func(*Module) bool) []string {
	names := []string{}
	if d == nil {
		return names
	}
	for _, m := range d.Modules {
		if holds(m) {
			names = append(names, m.Name)
		}
	}
	return names
}

func (d *Design) find(name string) *Module {
	if i := slices.Index(d.Names(), name); i >= 0 {
		return d.Modules[i]
	}
	return nil
}

func (m *Module) has(file string) bool {
	return slices.ContainsFunc(m.Files, func(pattern string) bool {
		matches, _ := path.Match(pattern, file) // Parse has refused a bad pattern.
		return matches && !strings.HasSuffix(file, "_test.go")
	})
}

func sortedNames(files filetree.Files) []string { return slices.Sorted(maps.Keys(files)) }
