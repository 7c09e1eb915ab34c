// Package inputfile reads the files that a command line names, and tells what kind of file a path
// holds, so that the command can refuse to write over somebody's work.
package inputfile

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

// Kind is a kind of file that users keep, as a message names it.
type Kind string

const (
	// Unknown is that of reports too, and of files that are missing or empty.
	Unknown    Kind = ""
	Scenario   Kind = "scenario"
	Workload   Kind = "workload"
	Checkpoint Kind = "checkpoint"
	GateResult Kind = "gate result"
	CommitLog  Kind = "commit log"
	IOTrace    Kind = "I/O trace"
	sourceFile Kind = "source file"
)

var (
	binaryKinds = map[string]Kind{"\x89doorbelllog": CommitLog, "\x00asm": "wasm module", "\x7fELF": "program"}
	// kindsByExtension is for a file whose header is damaged, but which is still somebody's work.
	kindsByExtension = map[string]Kind{
		".scenario": Scenario, ".workload": Workload, ".spec": "specification", ".profile": "profile", ".plan": "plan", ".modules": "modules",
		".trace": "trace", ".iolog": IOTrace, ".blkparse": IOTrace,
		".go": sourceFile, ".mod": sourceFile, ".c": sourceFile, ".h": sourceFile, ".rs": sourceFile, ".wat": sourceFile,
	}
	resultKinds = map[string]Kind{"gate": GateResult, "shard": "shard result", "regen": "regen result"}

	textHeader = regexp.MustCompile(`^(?:\s|#.*)*(?i:doorbell-(scenario|profile|plan|modules|workload))\s`)
	specHeader = regexp.MustCompile(`^(?:\s|--.*)*version\s+\d+\s`)
	// ioTraceLine is a line of a format that import reads, as its tool prints it by default.
	ioTraceLine = regexp.MustCompile(`(?m)^[> \t]*(` + strings.Join([]string{
		`fio version \d iolog`,
		`\d+,\d+ +\d+ +\d+ +\d+\.\d+ +\d+ +[A-Z]`,       // blkparse
		`.*\d: +(\w+:)?(block_rq_\w+|nvme_setup_cmd): `, // ftrace and perf
		`.*COMM +PID .* BYTES +.*LAT`,                   // biosnoop and iosnoop
		`\d+,(\w+,\d+,)?(?i:r|w|read|write),\d`,         // MSR, SPC and Alibaba
		`[\d.]+([ ,]\d+){4}\r?$`,                        // DiskSim and Tencent
	}, "|") + `)`)
	// The key may be anywhere: a shard's comes last, and tools sort keys.
	jsonHeader = regexp.MustCompile(`"format"\s*:\s*"doorbell-([a-z]+)"`)
)

// KindOf goes by a regular file's contents, and failing that by its name.
func KindOf(path string) Kind {
	const enoughBytes = 16 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return Unknown
	}
	start, _ := textfile.Start(path, enoughBytes) // one that cannot be read still has a name
	for magic, kind := range binaryKinds {
		if bytes.HasPrefix(start, []byte(magic)) {
			return kind
		}
	}
	if sim.IsFuzzFile(start) {
		return "fuzz file"
	}
	if reader, err := textfile.NewReader(bytes.NewReader(start)); err == nil {
		text, _ := io.ReadAll(io.LimitReader(reader, enoughBytes)) // it may be cut short, by us or before
		if kind := kindOfText(string(text)); kind != Unknown {
			return kind
		}
	}
	return kindsByExtension[strings.ToLower(filepath.Ext(path))]
}

func kindOfText(text string) Kind {
	if header := textHeader.FindStringSubmatch(text); header != nil {
		return Kind(strings.ToLower(header[1]))
	}
	if specHeader.MatchString(text) {
		return "specification"
	}
	if ioTraceLine.MatchString(text[:min(len(text), 64<<10)]) {
		return IOTrace
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return Unknown
	}
	if header := jsonHeader.FindStringSubmatch(text); header != nil {
		return cmp.Or(resultKinds[header[1]], Kind(header[1]))
	}
	if strings.Contains(text, `"verdict"`) {
		return "JSON report"
	}
	return Unknown
}
