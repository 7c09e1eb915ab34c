package main

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/doorbell/doorbell/internal/textfile"
	"github.com/doorbell/doorbell/sim"
)

// format is a kind of file that users keep, as a message names it.
type format string

const (
	// unknownFormat is that of reports too, and of files that are missing or empty.
	unknownFormat    format = ""
	scenarioFormat   format = "scenario"
	workloadFormat   format = "workload"
	checkpointFormat format = "checkpoint"
	gateResultFormat format = "gate result"
	commitLogFormat  format = "commit log"
	ioTraceFormat    format = "I/O trace"
	sourceFormat     format = "source file"
)

var (
	binaryFormats = map[string]format{"\x89doorbelllog": commitLogFormat, "\x00asm": "wasm module", "\x7fELF": "program"}
	// formatsByExtension is for a file that a slip has spoilt, and is still somebody's work.
	formatsByExtension = map[string]format{
		".scenario": scenarioFormat, ".workload": workloadFormat, ".spec": "specification", ".profile": "profile", ".plan": "plan",
		".trace": "trace", ".iolog": ioTraceFormat, ".blkparse": ioTraceFormat,
		".go": sourceFormat, ".mod": sourceFormat, ".c": sourceFormat, ".h": sourceFormat, ".rs": sourceFormat, ".wat": sourceFormat,
	}
	resultFormats = map[string]format{"gate": gateResultFormat, "shard": "shard result", "regen": "regen result"}

	textHeader = regexp.MustCompile(`^(?:\s|#.*)*(?i:doorbell-(scenario|profile|plan|workload))\s`)
	specHeader = regexp.MustCompile(`^(?:\s|--.*)*version\s+\d+\s`)
	// ioTraceLine is fio's header, or an event as blkparse prints it by default.
	ioTraceLine = regexp.MustCompile(`(?m)^[> \t]*(fio version \d iolog|\d+,\d+ +\d+ +\d+ +\d+\.\d+ +\d+ +[A-Z])`)
	// The key may be anywhere: a shard's comes last, and tools sort keys.
	jsonHeader = regexp.MustCompile(`"format"\s*:\s*"doorbell-([a-z]+)"`)
)

// formatOf goes by a regular file's contents, and failing that by its name.
func formatOf(path string) format {
	const enoughBytes = 16 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return unknownFormat
	}
	start, _ := readStart(path, enoughBytes) // one that cannot be read still has a name
	for magic, format := range binaryFormats {
		if bytes.HasPrefix(start, []byte(magic)) {
			return format
		}
	}
	if sim.IsFuzzFile(start) {
		return "fuzz file"
	}
	if reader, err := textfile.NewReader(bytes.NewReader(start)); err == nil {
		text, _ := io.ReadAll(io.LimitReader(reader, enoughBytes)) // it may be cut short, by us or before
		if format := formatOfText(string(text)); format != unknownFormat {
			return format
		}
	}
	return formatsByExtension[strings.ToLower(filepath.Ext(path))]
}

func formatOfText(text string) format {
	if header := textHeader.FindStringSubmatch(text); header != nil {
		return format(strings.ToLower(header[1]))
	}
	if specHeader.MatchString(text) {
		return "specification"
	}
	if ioTraceLine.MatchString(text[:min(len(text), 64<<10)]) {
		return ioTraceFormat
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return unknownFormat
	}
	if header := jsonHeader.FindStringSubmatch(text); header != nil {
		return cmp.Or(resultFormats[header[1]], format(header[1]))
	}
	if strings.Contains(text, `"verdict"`) {
		return "JSON report"
	}
	return unknownFormat
}
