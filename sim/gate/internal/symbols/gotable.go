package symbols

import (
	"bytes"
	"encoding/binary"
)

// GoFunction is an entry in the table that Go's linker leaves in every program, stripped or not.
type GoFunction struct {
	Name string
	// Entry is an offset from the start of the code. In a wasm module it counts functions.
	Entry uint32
}

// goMagic begins the table of Go 1.20 and later. The size of an instruction and of a pointer follow it.
const goMagic = "\xf1\xff\xff\xff\x00\x00"

// GoFunctions finds the table in a program's data. It returns nil if there is none.
func GoFunctions(data []byte) []GoFunction {
	const maxTries = 16 // the runtime's own code holds the magic number too
	for range maxTries {
		at := bytes.Index(data, []byte(goMagic))
		if at < 0 {
			break
		}
		if functions := readGoTable(data[at:]); functions != nil {
			return functions
		}
		data = data[at+1:]
	}
	return nil
}

func readGoTable(table []byte) (functions []GoFunction) {
	const headerBytes, entryBytes, maxFunctions = 72, 8, 1 << 18
	le, size := binary.LittleEndian, uint64(len(table))
	if size < headerBytes || table[7] != 8 {
		return nil
	}
	count, namesAt, entriesAt := le.Uint64(table[8:]), le.Uint64(table[32:]), le.Uint64(table[64:])
	if count > maxFunctions || namesAt > size || entriesAt > size || count*entryBytes > size-entriesAt {
		return nil
	}
	names, entries := table[namesAt:], table[entriesAt:]
	for i := range count {
		entry, detailsAt := le.Uint32(entries[i*entryBytes:]), uint64(le.Uint32(entries[i*entryBytes+4:]))
		if detailsAt+8 > uint64(len(entries)) {
			return nil
		}
		name := names[min(uint64(le.Uint32(entries[detailsAt+4:])), uint64(len(names))):]
		name, _, _ = bytes.Cut(name[:min(len(name), MaxNameBytes)], []byte{0})
		functions = append(functions, GoFunction{string(name), entry})
	}
	return functions
}
