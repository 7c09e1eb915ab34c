package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/doorbell/doorbell/internal/mutate/loosen"
	"github.com/doorbell/doorbell/internal/mutate/source"
	"github.com/doorbell/doorbell/spec"
)

var targets = []source.Target{
	{Folder: "mediator"},
	{Folder: "spec", Files: []string{"validate.go", "outcome.go", "values.go"}},
	{Folder: "spec/internal/syntax", Files: []string{"eval.go", "sets.go"}},
	{Folder: "device/adapter"},
	{Folder: "device", OnlyRead: true},
	{Folder: "device/nvme", OnlyRead: true},
	{Folder: "mediator/driver", OnlyRead: true},
	{Folder: "mediator/commitlog", OnlyRead: true},
}

// mutant is a change to Go code or, when code is nil, to the specification.
type mutant struct {
	name, rule          string
	path                string
	firstLine, lastLine int

	code *source.Mutant
	spec string
}

func loadCode(root string, targets []source.Target) (all []*mutant, err error) {
	derived, err := source.Load(root, targets)
	for _, m := range derived {
		all = append(all, &mutant{name: m.Name, rule: m.Rule, path: m.File.Path, firstLine: m.FirstLine, lastLine: m.LastLine, code: m})
	}
	return all, err
}

func loadMutants(root string) ([]*mutant, error) {
	all, err := loadCode(root, targets)
	if err != nil {
		return nil, err
	}
	for _, s := range loosen.All(spec.NVMe().Source()) {
		all = append(all, &mutant{name: s.Name, rule: s.Rule, path: filepath.Join(root, "spec", "nvme.spec"), firstLine: s.Line, lastLine: s.Line, spec: s.Text})
	}
	return all, nil
}

func find(all []*mutant, name string) (*mutant, error) {
	if i := slices.IndexFunc(all, func(m *mutant) bool { return m.name == name }); i >= 0 {
		return all[i], nil
	}
	return nil, fmt.Errorf("no mutant is named %s; --list shows the names", name)
}

func findAll(all []*mutant, names ...string) (found []*mutant, err error) {
	found = make([]*mutant, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		found[i], err = find(all, names[i])
	}
	return found, err
}

func (m *mutant) compile() error {
	if m.code != nil {
		return m.code.Check()
	}
	_, err := spec.Compile(m.name, []byte(m.spec))
	return err
}

// writeAlone writes an overlay that holds this mutant and no switch.
func (m *mutant) writeAlone(overlay string) error {
	if err := m.compile(); err != nil {
		return fmt.Errorf("%s does not compile: %w", m.name, err)
	}
	text := []byte(m.spec)
	if m.code != nil {
		text = m.code.Text()
	}
	return writeOverlay(overlay, map[string][]byte{m.path: text})
}

// writeToggled writes an overlay that holds all the mutants of Go code.
func writeToggled(overlay string, all []*mutant) error {
	files := map[string][]byte{}
	for _, m := range all {
		if m.code != nil && files[m.path] == nil {
			files[m.path] = m.code.File.Toggled(togglePackage)
		}
	}
	return writeOverlay(overlay, files)
}

// writeOverlay writes a file for the go command's -overlay, and the replacements beside it.
func writeOverlay(overlay string, files map[string][]byte) error {
	overlay, err := filepath.Abs(overlay)
	if err != nil {
		return err
	}
	replace := map[string]string{}
	for i, path := range slices.Sorted(maps.Keys(files)) {
		replace[path] = fmt.Sprintf("%s.%d", overlay, i)
		if err := os.WriteFile(replace[path], files[path], 0o644); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return err
	}
	return os.WriteFile(overlay, encoded, 0o644)
}
