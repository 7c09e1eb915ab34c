package source

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/mutate/toggle"
	"github.com/doorbell/doorbell/internal/testenv"
)

// comparer prints what the toggled subject does, and what the copy with that mutant alone does.
const comparer = `package main

import (
	"encoding/json"
	"os"

	"%[1]s/toggle"
	"%[1]s/source/testdata/subject"
	%[2]s
)

func main() {
	toggle.Affected = make([]bool, %[4]d)
	alone := map[string]func() string{%[3]s}[os.Getenv(toggle.Variable)]
	json.NewEncoder(os.Stdout).Encode(map[string]any{"Toggled": subject.Exercise(), "Alone": alone(), "Affected": toggle.Affected})
}`

// Scores come from the build of all mutants, and names from the edits for one alone. They must agree.
func TestEachSwitchDoesWhatItsMutantDoesAlone(t *testing.T) {
	testenv.NeedLong(t)
	mutants, folder := loadSubject(t), t.TempDir()
	testdata, err := filepath.Abs("testdata")
	require.NoError(t, err)
	replace := map[string]string{}
	put := func(path string, text []byte) {
		replace[path] = filepath.Join(folder, fmt.Sprint(len(replace)))
		require.NoError(t, os.WriteFile(replace[path], text, 0o644))
	}
	files := map[*File]bool{}
	for _, m := range mutants {
		files[m.File] = true
	}
	var imports, table string
	addCopy := func(m *Mutant) {
		for file := range files {
			text := file.text
			if file == m.File {
				text = m.Text()
			}
			put(filepath.Join(testdata, fmt.Sprint("alone", m.ID), filepath.Base(file.Path)), text)
		}
		imports += fmt.Sprintf("alone%d \"%s/source/testdata/alone%[1]d\"\n", m.ID, tool)
		table += fmt.Sprintf(`"%d": alone%[1]d.Exercise, `, m.ID)
	}
	addCopy(&Mutant{})
	var compared []*Mutant
	for _, m := range mutants {
		if !strings.HasPrefix(m.Name, "subject.Exercise/") && m.Check() == nil {
			addCopy(m)
			compared = append(compared, m)
		}
	}
	for file := range files {
		put(file.Path, file.Toggled(tool+"/toggle"))
	}
	put(filepath.Join(testdata, "comparer", "main.go"), fmt.Appendf(nil, comparer, tool, imports, table, len(mutants)+1))
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "overlay"), overlay, 0o644))
	program := filepath.Join(folder, "comparer")
	output, err := exec.Command("go", "build", "-overlay", filepath.Join(folder, "overlay"), "-o", program, "./testdata/comparer").CombinedOutput()
	require.NoError(t, err, "%s", output)

	run := func(id int) (did struct {
		Toggled, Alone string
		Affected       []bool
	}) {
		command := exec.Command(program)
		command.Env = []string{fmt.Sprintf("%s=%d", toggle.Variable, id)}
		output, err := command.Output()
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(output, &did))
		return did
	}
	unchanged, felt := run(0), map[string]bool{}
	require.Equal(t, unchanged.Alone, unchanged.Toggled)
	for _, m := range compared {
		did := run(m.ID)
		assert.Equal(t, did.Alone, did.Toggled, m.Name)
		if did.Alone != unchanged.Alone {
			felt[m.Rule] = true
			assert.True(t, unchanged.Affected[m.ID], "%s makes a difference, and its run would be skipped", m.Name)
		}
	}
	for _, family := range Families {
		for _, rule := range family.Rules {
			assert.True(t, felt[rule] || rule == Unlock, "no mutant by %s made a difference", rule)
		}
	}
}
