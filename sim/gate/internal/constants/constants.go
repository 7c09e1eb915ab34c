// Package constants reads the numbers in an executable's own code, as guesses at what it compares requests with.
//
// It looks for the byte patterns of instructions and does not disassemble, so some of the numbers are not
// really there. That costs a wasted try. A number that the compiler has split or folded is not found.
package constants

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/gate/internal/symbols"
)

// maxCodeBytes bounds what is read. In a stripped file the driver's code comes early, before its libraries'.
const maxCodeBytes = 256 << 10

// span is some code, by its addresses.
type span struct{ start, end uint64 }

// Of returns the numbers in the order of the code, and whether the executable was built from Go.
// It returns none if the file has no sections.
func Of(image []byte) (numbers []uint64, isGo bool) {
	defer func() { _ = recover() }() // package elf is not hardened against hostile files
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil || file.Section(".text") == nil {
		return nil, false
	}
	text, table := file.Section(".text"), symbols.GoFunctions(image)
	code := image[text.Offset:][:text.FileSize]
	spans := goSpans(table, text.Addr)
	if isGo = table != nil; !isGo {
		spans = symbolSpans(file)
	}
	if spans == nil {
		spans = []span{{text.Addr, text.Addr + maxCodeBytes/8}}
	}
	scan, room := scanX86, uint64(maxCodeBytes)
	if file.Machine == elf.EM_AARCH64 {
		scan = scanARM
	}
	for _, s := range spans {
		start := min(s.start-text.Addr, text.FileSize)
		size := min(s.end-s.start, text.FileSize-start, room)
		numbers, room = scan(numbers, code[start:][:size]), room-size
	}
	return numbers, isGo
}

func goSpans(table []symbols.GoFunction, text uint64) (spans []span) {
	for i := 0; i+1 < len(table); i++ {
		if symbols.OfGo(table[i].Name) == symbols.Own {
			spans = append(spans, span{text + uint64(table[i].Entry), text + uint64(table[i+1].Entry)})
		}
	}
	return spans
}

// symbolSpans finds the driver's code in C or Rust. A library's C has names like any other, but the linker
// keeps each file's code together, and the driver's files come before the first of a library's.
func symbolSpans(file *elf.File) (spans []span) {
	all, _ := file.Symbols()
	isOwnFile, own := false, span{start: 1<<64 - 1}
	for _, s := range all {
		name, function := symbols.Demangle(s.Name), span{s.Value, s.Value + s.Size}
		switch kind := elf.ST_TYPE(s.Info); {
		case kind == elf.STT_FILE && own.end == 0:
			isOwnFile = strings.HasSuffix(name, ".c") && !strings.Contains(strings.ToLower(name), "crt")
		case kind == elf.STT_FILE:
			isOwnFile = false
		case kind != elf.STT_FUNC:
		case name == "main", name != s.Name && symbols.Of(name) == symbols.Own, isOwnFile && strings.HasSuffix(name, ".cold"):
			spans = append(spans, function)
		case isOwnFile:
			own = span{min(own.start, function.start), max(own.end, function.end)}
		}
	}
	if own.end > 0 {
		spans = append(spans, own)
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}
