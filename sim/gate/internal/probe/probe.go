// Package probe rewrites a driver's wasm module so that it logs its comparisons and branches.
//
// Nothing here is trusted. The new module is confined like any other, and only follows the real one:
// it gets the same events, and its answers are dropped. The log lies in pages at the top of its
// memory, which memory.size and memory.grow hide from it, so it computes just what the real one does.
package probe

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim/gate/internal/symbols"
)

// Module is an instrumented module, and what its log refers to.
type Module struct {
	Binary []byte
	Sites  []Site
	// Constants are the numbers in the driver's own code, in the order of that code.
	Constants []uint64
	// IsGo says that it has Go's collector, and Weighs that [AskWeight] works on it.
	IsGo, Weighs bool
}

// function is one that the module defines.
type function struct {
	name   string
	origin symbols.Origin
	body   reader
}

type section struct {
	id   byte
	body reader
}

type rewriter struct {
	Module
	sections  []section
	imports   int
	functions []function
	helpers   helpers
}

// Instrument takes a module that the confinement has accepted.
func Instrument(module []byte) (result *Module, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			result, err = nil, fmt.Errorf("the module cannot be read: %v", cause)
		}
	}()
	m := new(rewriter)
	for r := reader(module[headerBytes:]); len(r) > 0; {
		m.sections = append(m.sections, section{r.byte(), r.sized()})
	}
	m.imports, _ = m.entries(importSection)
	count, bodies := m.entries(codeSection)
	for i := range count {
		m.functions = append(m.functions, function{name: fmt.Sprint("function ", m.imports+i), origin: symbols.Own, body: bodies.sized()})
	}
	if m.IsGo = m.readGoNames(); !m.IsGo {
		m.readNames()
	}
	m.helpers.firstFunction = m.imports + count
	m.helpers.firstType, _ = m.entries(typeSection)
	m.write(module[:headerBytes])
	return &m.Module, nil
}

// entries returns the count that a section begins with, and the rest.
func (m *rewriter) entries(id byte) (int, reader) {
	i := slices.IndexFunc(m.sections, func(s section) bool { return s.id == id })
	if i < 0 {
		return 0, nil
	}
	r := m.sections[i].body
	count := r.unsigned()
	return count, r
}

// readNames takes the names from the section that linkers leave for debuggers. The confinement ignores
// that section, so it may be nonsense, and then the functions go by their numbers.
func (m *rewriter) readNames() {
	defer func() { _ = recover() }()
	for _, s := range m.sections {
		if r := s.body; s.id == customSection && string(r.sized()) == "name" {
			for len(r) > 0 {
				if tag, names := r.byte(), r.sized(); tag == functionNamesTag {
					m.name(names)
				}
			}
		}
	}
}

func (m *rewriter) name(names reader) {
	for range names.unsigned() {
		if i, name := names.unsigned()-m.imports, names.sized(); i >= 0 {
			f := &m.functions[i]
			f.name = symbols.Demangle(string(name[:min(len(name), symbols.MaxNameBytes)]))
			f.origin = symbols.Of(f.name)
		}
	}
}

func (m *rewriter) write(header []byte) {
	var code, out writer
	weighing := m.weighingCode()
	for i := range m.functions {
		code.sized(m.rewrite(i, weighing[i]))
	}
	added := len(m.helpers.made)
	out.op(header...)
	for _, s := range m.sections {
		var body writer
		switch s.id {
		case customSection:
			continue
		case typeSection:
			count, old := m.entries(s.id)
			body.unsigned(count + added).op(old...).op(m.helpers.types.bytes...)
		case functionSection:
			count, old := m.entries(s.id)
			body.unsigned(count + added).op(old...).op(m.helpers.functions.bytes...)
		case codeSection:
			body.unsigned(len(m.functions) + added).op(code.bytes...).op(m.helpers.code.bytes...)
		case memorySection:
			_, limits := m.entries(s.id)
			hasMost := limits.byte()
			body.op(1, hasMost)
			for range 1 + hasMost {
				body.unsigned(min(limits.unsigned()+logPages, 1<<pageShift))
			}
		default:
			body.op(s.body...)
		}
		out.op(s.id).sized(body.bytes)
	}
	m.Binary = out.bytes
}
