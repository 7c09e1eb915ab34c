// Package meter rewrites a wasm module so that it counts its own work in units of fuel, traps when
// that runs out, and can be reset to an earlier state.
//
// It parses every byte of the module and writes a new one, so the runtime sees only what was
// understood here, with every count within a limit. It checks each index of a global, so that the
// module cannot reach the one that holds the fuel. Type checking is left to the runtime. Any
// feature that keeps state outside the memory and the globals is refused.
package meter

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// MaxModuleBytes bounds a module, debugging sections included.
const MaxModuleBytes = 64 << 20

// These bound the work of compiling and instantiating.
const (
	maxCodeBytes          = 8 << 20
	maxFunctionBytes      = 256 << 10
	maxTypes              = 4096
	maxParams             = 128
	maxResults            = 16
	maxImports            = 256
	maxFunctions          = 65_536
	maxTableEntries       = 65_536 + 4096 // Go leaves the first 4,096 empty
	maxGlobals            = 1024
	maxSegments           = 100_000
	maxNameBytes          = 4096
	maxLocals             = 4096
	maxFunctionComplexity = 1 << 21
	maxModuleComplexity   = 1 << 25
)

// The exports of a rewritten module, besides the functions that were kept.
const (
	FuelExport   = "fuel"
	MemoryExport = "memory"
	// StartExport is the module's start function, if it had one. It no longer runs by itself.
	StartExport = "start"
)

// GlobalExport names the i'th of the module's own mutable globals.
func GlobalExport(i int) string { return "global" + strconv.Itoa(i) }

// Signature is a function's type, as in "iI:i". Its letters are i, I, f and F for i32, i64, f32 and f64.
type Signature string

// Import is a function that the module wants from its host.
type Import struct {
	Module, Name string
	Signature    Signature
}

// Segment is a part of the initial memory.
type Segment struct {
	Address uint32
	Bytes   []byte
}

// Module is the result of [Rewrite].
type Module struct {
	// Binary has no data section: write Data to its memory before running it.
	Binary  []byte
	Data    []Segment
	Imports []Import
	// Exports are the functions that were kept.
	Exports        map[string]Signature
	MemoryBytes    int64
	MutableGlobals int
}

const header = "\x00asm\x01\x00\x00\x00"

// Rewrite returns the metered form of a module. Of its exported functions, only those named are kept.
func Rewrite(module []byte, keep ...string) (result *Module, err error) {
	switch {
	case len(module) > MaxModuleBytes:
		return nil, fmt.Errorf("the module has %d bytes, and the limit is %d", len(module), MaxModuleBytes)
	case len(module) == 0:
		return nil, errors.New("it is not a wasm module: it is empty")
	case len(module) < len(header) && string(module) == header[:len(module)]:
		return nil, errors.New("the module is truncated: it ends within its header")
	case !bytes.HasPrefix(module, []byte(header[:4])):
		return nil, fmt.Errorf("it is not a wasm module: it begins with %q", module[:min(len(module), len(header))])
	case !bytes.HasPrefix(module, []byte(header)):
		return nil, errors.New("it is not a core wasm module of version 1; components are not supported")
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	m := &rewriter{Module: Module{Exports: map[string]Signature{}}, keep: keep}
	m.readSections(&reader{module: module, at: len(header), end: len(module), part: "between sections"})
	m.write()
	return &m.Module, nil
}

type sectionID byte

const (
	customSection sectionID = iota
	typeSection
	importSection
	functionSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
	sectionIDs
)

var sectionNames = [sectionIDs]string{
	"custom", "type", "import", "function", "table", "memory", "global", "export", "start", "element", "code", "data", "data count",
}

// section is a section of the new module while it is being written: a count, and that many
// entries.
type section struct {
	count int
	writer
}

// add returns the writer for one more entry.
func (s *section) add() *writer {
	s.count++
	return &s.writer
}

type rewriter struct {
	Module
	keep     []string
	sections [sectionIDs]section
	types    []Signature
	// functions has the imported ones first.
	functions []Signature
	// globals counts the module's own. The fuel and a scratch value come after them.
	globals    int
	complexity int64
}

func (m *rewriter) readSections(r *reader) {
	readers := [sectionIDs]func(*reader){
		customSection:    func(r *reader) { r.at = r.end },
		typeSection:      m.readTypes,
		importSection:    m.readImports,
		functionSection:  m.readFunctions,
		tableSection:     m.readTable,
		memorySection:    m.readMemory,
		globalSection:    m.readGlobals,
		exportSection:    m.readExports,
		startSection:     func(r *reader) { m.exportFunction(StartExport, r.index("function", len(m.functions))) },
		elementSection:   m.readElements,
		codeSection:      m.readCode,
		dataSection:      m.readData,
		dataCountSection: func(r *reader) { r.unsigned() },
	}
	last := customSection
	for r.more() {
		id := sectionID(r.byte())
		if id >= sectionIDs {
			r.unsupported("section", byte(id))
		}
		body := r.sized(sectionNames[id] + " section")
		if id != customSection && id != dataCountSection {
			if id <= last {
				body.refuse("the module is malformed: its sections are out of order")
			}
			last = id
		}
		readers[id](body)
		body.finish()
	}
	switch {
	case m.sections[codeSection].count == 0:
		r.refuse("the module is truncated or empty: it has no code")
	case m.sections[memorySection].count == 0:
		r.refuse("the module has no memory")
	}
}

func (m *rewriter) write() {
	m.sections[globalSection].add().bytes(typeI64, mutable, opI64Const, 0, opEnd)
	m.sections[globalSection].add().bytes(typeI32, mutable, opI32Const, 0, opEnd)
	m.export(FuelExport, kindGlobal, m.globals)
	m.export(MemoryExport, kindMemory, 0)
	out := writer(header)
	for id, s := range m.sections {
		if s.count > 0 {
			var count writer
			count.unsigned(s.count)
			out.indexed(byte(id), len(count)+len(s.writer))
			out.bytes(count...)
			out.bytes(s.writer...)
		}
	}
	m.Binary = out
}
