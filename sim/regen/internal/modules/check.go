package modules

import (
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
)

// Kind is the way in which a driver breaks its design. The names are stable.
type Kind string

const (
	// Untouchable is a change to a module that the plan leaves out.
	Untouchable Kind = "untouchable"
	// Files is a file in no module or in two, or a module with no file.
	Files Kind = "files"
	// Interface is an offer that is missing, or is not as the design declares it.
	Interface Kind = "interface"
	// Dependency is a use of a module that is not allowed, or of something that it does not offer.
	Dependency Kind = "dependency"
)

// Breach is one place where a driver breaks its design.
type Breach struct {
	Kind Kind
	// Module is the one at fault, if one is. The message starts with the place, if there is one.
	Module, Message string
}

// CheckTouched returns a breach for each file that has changed outside the touchable modules.
func (d *Design) CheckTouched(before, after filetree.Files, touchable []string) (breaches []Breach) {
	changed := filetree.Differing(before, after)
	for _, m := range d.Modules {
		for _, file := range changed {
			if m.has(file) && !slices.Contains(touchable, m.Name) {
				breaches = append(breaches, Breach{Untouchable, m.Name, fmt.Sprintf(
					"%s: the module %s has changed, and the plan lets only %s change", file, m.Name, strings.Join(touchable, ", "))})
			}
		}
	}
	return breaches
}

// Check takes the Go files that a driver was built from, and the root of the Go that built it. An
// error means that they could not be type-checked.
func (d *Design) Check(source filetree.Files, goRoot string) ([]Breach, error) {
	c := &checker{design: d, owners: map[string]*Module{}, offered: map[types.Object]bool{}, reported: map[crossing]bool{}}
	if c.assignFiles(source); len(c.breaches) > 0 {
		return c.breaches, nil
	}
	var err error
	if c.checked, err = typeCheck(source, goRoot); err != nil {
		return nil, err
	}
	c.checkInterfaces()
	c.checkUses()
	return c.breaches, nil
}

type checker struct {
	*checked
	design *Design
	// owners has the module of each file.
	owners map[string]*Module
	// offered holds all that may be named from another module: declarations, and their fields and methods.
	offered  map[types.Object]bool
	reported map[crossing]bool
	breaches []Breach
}

func (c *checker) assignFiles(source filetree.Files) {
	for _, file := range sortedNames(source) {
		switch names := c.design.namesWhere(func(m *Module) bool { return m.has(file) }); len(names) {
		case 0:
			c.breaches = append(c.breaches, Breach{Files, "", file + ": the file is in no module"})
		case 1:
			c.owners[file] = c.design.find(names[0])
		default:
			c.breaches = append(c.breaches, Breach{Files, names[0], file + ": the file is in both " + strings.Join(names, " and ")})
		}
	}
	for _, m := range c.design.Modules {
		if !slices.ContainsFunc(sortedNames(source), m.has) {
			c.breaches = append(c.breaches, Breach{Files, m.Name, fmt.Sprintf("the module %s has no file; it wants %s", m.Name, strings.Join(m.Files, " or "))})
		}
	}
}

func (c *checker) moduleAt(at token.Pos) *Module { return c.owners[c.positions.File(at).Name()] }

func (c *checker) report(kind Kind, m *Module, at token.Pos, message string) {
	if at.IsValid() {
		message = c.positions.Position(at).String() + ": " + message
	}
	c.breaches = append(c.breaches, Breach{kind, m.Name, message})
}
