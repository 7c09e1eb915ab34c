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
	"fmt"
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
	return d.namesWhere(func(m *Module) bool { return len(m.changedFiles(before, after)) > 0 })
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

func (m *Module) changedFiles(before, after filetree.Files) []string {
	return slices.DeleteFunc(filetree.Differing(before, after), func(file string) bool { return !m.has(file) })
}

// lines are those of the module in a file, after its first.
func (m *Module) lines() (lines []string) {
	each := func(keyword string, values ...string) {
		for _, value := range values {
			if value != "" {
				lines = append(lines, keyword+" "+value)
			}
		}
	}
	each("purpose", m.Purpose...)
	each("files", strings.Join(m.Files, " "))
	each("uses", strings.Join(m.Uses, " "))
	each("concerns", strings.Join(m.Concerns, " "))
	for _, offer := range m.Offers {
		each("offers", offer.Text)
	}
	each("rule", m.Rules...)
	return lines
}

// String returns the text of the design's file, without its comments.
func (d *Design) String() string {
	var out strings.Builder
	fmt.Fprintln(&out, format.Header())
	for _, rule := range d.Rules {
		fmt.Fprintln(&out, "rule", rule)
	}
	for _, m := range d.Modules {
		fmt.Fprintf(&out, "\nmodule %s\n", m.Name)
		for _, line := range m.lines() {
			fmt.Fprintln(&out, " ", strings.ReplaceAll(line, "\n", "\n  "))
		}
	}
	return out.String()
}

func sortedNames(files filetree.Files) []string { return slices.Sorted(maps.Keys(files)) }
