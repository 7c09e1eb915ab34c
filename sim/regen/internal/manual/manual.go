// Package manual writes the documentation in a blueprint, from the templates beside it. So that it
// cannot go out of date, the figures and layouts come from the code that the mediator runs, the
// examples are recorded from simulated runs, and the rules are sections of Doorbell's own manual,
// found by their headings.
package manual

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
	"github.com/doorbell/doorbell/spec"
)

// Task is what differs from one blueprint to the next.
type Task struct {
	Goal    string
	Bounds  []string
	Load    gate.Load
	Improve gate.Figure
	MinGain float64

	Spec *spec.Spec
	// Modules names all of the driver's, and Touch those that may change, unless all may.
	Modules, Touch []string
	Profile        *scenario.Profile
	ProfileText    string
	// Workload leaves out what is held back.
	Workload        *workload.Workload
	WorkloadSummary string

	// HasDriver says that the generator starts from the last accepted driver, and HasBaseline that there is one.
	HasDriver, HasBaseline bool
	// Kept counts the kept scenarios, and Incidents names those that are new.
	Kept      int
	Incidents []string
	// SpecChanges is the text of the difference from the previous specification, if there was one.
	SpecChanges string
	Changes     []Change
	// FollowsWire1 says that the previous blueprint described only version 1 of the wire form.
	FollowsWire1 bool
}

// Change is how one input differs from that of the previous blueprint, and which modules that concerns.
type Change struct {
	Input   string   `json:"input"`
	Lines   []string `json:"changes"`
	Modules []string `json:"modules"`
}

// ChangeList writes every change, each with its modules.
func (t Task) ChangeList() string {
	var out strings.Builder
	for _, change := range t.Changes {
		fmt.Fprintf(&out, "the %s:\n  %s\n", change.Input, strings.Join(change.Lines, "\n  "))
		var concerned []string
		for _, name := range change.Modules {
			if len(t.Touch) > 0 && !slices.Contains(t.Touch, name) {
				name += " (if it has to change, the plan is wrong)"
			}
			concerned = append(concerned, name)
		}
		if len(t.Modules) > 0 {
			fmt.Fprintln(&out, "  this concerns:", cmp.Or(strings.Join(concerned, ", "), "no module that says so, so look at each"))
		}
	}
	return out.String()
}

// referenceSpeed times the reference driver as the gate will. It uses the NVMe specification, since the task's may forbid that driver's choices.
func referenceSpeed(t Task) (string, error) {
	result, err := gate.Run(context.Background(), reference.New, gate.Config{Profile: t.Profile, Workload: t.Workload, Load: t.Load, SpeedOnly: true})
	if err != nil || result.Speed == nil {
		return "It could not be timed.", err
	}
	return result.Speed.String(), nil
}

// Joins lists the most members that the specification permits, for each command that may be a join.
func (t Task) Joins() string {
	var limits []string
	for _, op := range opcodes {
		if others := t.Spec.MaxJoined(uint8(op.Value)); others > 0 {
			limits = append(limits, fmt.Sprint(op.Operation, " ", others+1))
		}
	}
	return strings.Join(limits, ", ")
}

//go:embed *.md.tmpl
var templateFiles embed.FS

// Pages returns each page by its path. The sources hold Doorbell's manual.
func Pages(task Task, sources fs.FS) (map[string][]byte, error) {
	pages, err := template.New("").Funcs(template.FuncMap{
		"fenced":  words.Fenced,
		"section": func(page, heading string) (string, error) { return section(sources, page, heading) },
		"lead": func(page, heading string) (string, error) {
			text, err := section(sources, page, heading)
			text, _, _ = strings.Cut(text, "\n\n### ")
			return text, err
		},
		"join":           strings.Join,
		"referenceSpeed": referenceSpeed,
		"limits":         mediator.DefaultLimits,
		"nvme":           nvmeFacts,
		"examples":       examples,
		"joins":          joinExamples,
	}).ParseFS(templateFiles, "*.md.tmpl")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, path := range []string{"README.md", "docs/protocol.md", "docs/nvme.md", "docs/examples.md", "docs/limits.md", "docs/speed.md", "docs/spec.md"} {
		var page bytes.Buffer
		if err := pages.ExecuteTemplate(&page, strings.TrimPrefix(path, "docs/")+".tmpl", task); err != nil {
			return nil, err
		}
		files[path] = page.Bytes()
	}
	wire, err := fs.ReadFile(sources, "docs/wire.md")
	files["docs/wire.md"] = []byte(blueprintNames.Replace(unlinked(string(wire))))
	return files, err
}

// blueprintNames gives the paths of the repository as a blueprint has them.
var blueprintNames = strings.NewReplacer("corpus/drivers/c/doorbell.h", "c/doorbell.h", "the driver contract", "the driver contract (`protocol.md`)")

// section returns one part of a page of the manual, with its heading. The templates' lead is the same without its subsections.
func section(sources fs.FS, page, heading string) (string, error) {
	text, err := fs.ReadFile(sources, "docs/"+page)
	if err != nil {
		return "", err
	}
	heading = "## " + heading + "\n"
	_, body, found := strings.Cut(unlinked(string(text)), "\n"+heading)
	if !found {
		return "", fmt.Errorf("docs/%s has no section %q", page, heading)
	}
	body, _, _ = strings.Cut(body, "\n## ")
	return heading + strings.TrimRight(body, "\n"), nil
}

var link = regexp.MustCompile(`\[([^\]]+)\]\([^)#][^)]*\)`)

// unlinked keeps only the words of each link to another file, which a blueprint may not have.
func unlinked(page string) string {
	return link.ReplaceAllString(strings.ReplaceAll(page, "\r\n", "\n"), "$1")
}
