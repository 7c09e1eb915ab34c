package meter

import "slices"

const (
	typeI32, typeI64, typeF32, typeF64 = 0x7f, 0x7e, 0x7d, 0x7c
	typeFuncref, typeFunction          = 0x70, 0x60

	kindFunction, kindMemory, kindGlobal = 0, 2, 3

	mutable   = 1
	pageBytes = 64 << 10
	maxPages  = 1 << 16
)

func (r *reader) valueType() byte {
	t := r.byte()
	if t < typeF64 || t > typeI32 {
		r.unsupported("value type", t)
	}
	return t
}

func (r *reader) expect(what string, want byte) byte {
	if got := r.byte(); got != want {
		r.unsupported(what, got)
	}
	return want
}

func (m *rewriter) readTypes(r *reader) {
	for range r.count("types", maxTypes) {
		w := m.sections[typeSection].add()
		w.bytes(r.expect("type form", typeFunction))
		params := copyValueTypes(w, r, r.count("parameters of a function", maxParams))
		results := copyValueTypes(w, r, r.count("results of a function", maxResults))
		m.types = append(m.types, params+":"+results)
	}
}

func copyValueTypes(w *writer, r *reader, count int) Signature {
	w.unsigned(count)
	letters := make([]byte, count)
	for i := range letters {
		t := r.valueType()
		w.bytes(t)
		letters[i] = "iIfF"[typeI32-t]
	}
	return Signature(letters)
}

func (m *rewriter) readImports(r *reader) {
	for range r.count("imports", maxImports) {
		module, name := r.name(), r.name()
		if r.byte() != kindFunction {
			r.refuse("the module imports %q from %q, and only functions can be imported", name, module)
		}
		t := r.index("type", len(m.types))
		m.functions = append(m.functions, m.types[t])
		m.Imports = append(m.Imports, Import{module, name, m.types[t]})
		w := m.sections[importSection].add()
		w.sized([]byte(module))
		w.sized([]byte(name))
		w.indexed(kindFunction, t)
	}
}

func (m *rewriter) readFunctions(r *reader) {
	for range r.count("functions", maxFunctions) {
		t := r.index("type", len(m.types))
		m.functions = append(m.functions, m.types[t])
		m.sections[functionSection].add().unsigned(t)
	}
}

// limits returns the first and the greatest size of a table or a memory.
func (r *reader) limits(units string, limit int) (least, most int) {
	flags := r.byte()
	if flags > 1 {
		r.unsupported("kind of limits", flags)
	}
	least, most = r.count(units, limit), limit
	if flags == 1 {
		most = int(min(r.unsigned(), uint32(limit)))
	}
	return least, most
}

func (m *rewriter) readTable(r *reader) {
	for range r.count("tables", 1) {
		w := m.sections[tableSection].add()
		w.bytes(r.expect("table type", typeFuncref))
		entries, _ := r.limits("table entries", maxTableEntries)
		w.indexed(0, entries)
	}
}

func (m *rewriter) readMemory(r *reader) {
	for range r.count("memories", 1) {
		least, most := r.limits("pages of memory", maxPages)
		m.MemoryBytes = int64(least) * pageBytes
		w := m.sections[memorySection].add()
		w.indexed(1, least)
		w.unsigned(most)
	}
}

func (m *rewriter) readGlobals(r *reader) {
	m.globals = r.count("globals", maxGlobals)
	for i := range m.globals {
		t, mutability := r.valueType(), r.byte()
		w := m.sections[globalSection].add()
		w.bytes(t, mutability)
		copyConstant(w, r, r.byte())
		w.bytes(r.expect("initialiser", opEnd))
		if mutability != 0 {
			m.export(GlobalExport(m.MutableGlobals), kindGlobal, i)
			m.MutableGlobals++
		}
	}
}

func copyConstant(w *writer, r *reader, op byte) {
	w.bytes(op)
	switch op {
	case opI32Const:
		w.signed(r.signed32())
	case opI64Const:
		w.signed(r.signed(10))
	case opF32Const:
		w.bytes(r.bytes(4)...)
	case opF64Const:
		w.bytes(r.bytes(8)...)
	default:
		r.unsupported("initialiser", op)
	}
}

func (m *rewriter) readExports(r *reader) {
	for range r.count("exports", maxFunctions) {
		if name, kind := r.name(), r.byte(); kind == kindFunction && slices.Contains(m.keep, name) {
			m.exportFunction(name, r.index("function", len(m.functions)))
		} else {
			r.unsigned()
		}
	}
}

func (m *rewriter) exportFunction(name string, function int) {
	m.Exports[name] = m.functions[function]
	m.export(name, kindFunction, function)
}

func (m *rewriter) export(name string, kind byte, index int) {
	w := m.sections[exportSection].add()
	w.sized([]byte(name))
	w.indexed(kind, index)
}

// segmentStart returns where an active segment goes. Passive ones can be dropped, which is state.
func (r *reader) segmentStart() (offset int64, explicit bool) {
	kind := r.byte()
	if kind == 2 {
		r.index("table or memory", 1)
	} else if kind != 0 {
		r.unsupported("kind of segment", kind)
	}
	r.expect("initialiser", opI32Const)
	offset = r.signed32()
	r.expect("initialiser", opEnd)
	return offset, kind == 2
}

func (m *rewriter) readElements(r *reader) {
	room := maxTableEntries
	for range r.count("element segments", maxSegments) {
		offset, explicit := r.segmentStart()
		if explicit {
			r.expect("kind of element", kindFunction)
		}
		count := r.count("more table entries", room)
		room -= count
		w := m.sections[elementSection].add()
		w.bytes(0, opI32Const)
		w.signed(offset)
		w.indexed(opEnd, count)
		for range count {
			w.unsigned(r.index("function", len(m.functions)))
		}
	}
}

func (m *rewriter) readData(r *reader) {
	for range r.count("data segments", maxSegments) {
		offset, _ := r.segmentStart()
		segment := Segment{uint32(offset), r.bytes(r.unsigned())}
		if int64(segment.Address)+int64(len(segment.Bytes)) > m.MemoryBytes {
			r.refuse("the module is invalid: its data lie outside its memory")
		}
		m.Data = append(m.Data, segment)
	}
}
