package adversary

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/adversary.md")

func TestTheManualListsEveryMove(t *testing.T) {
	const path, heading = "../docs/adversary.md", "\n## Moves\n"
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	prose, listed, found := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), heading)
	require.True(t, found)
	if *update {
		listed = tables()
		require.NoError(t, os.WriteFile(path, []byte(prose+heading+listed), 0o644))
	}
	assert.Equal(t, tables(), listed, "run: go test ./adversary -run Manual -update")
}

func tables() string {
	var page strings.Builder
	for _, m := range Moves() {
		if m.Family() != (m - 1).Family() {
			fmt.Fprintf(&page, "\n### %s\n\n| Move | What it does | Argument n |\n|---|---|---|\n", m.Family())
		}
		does := m.Summary()
		if m.Source() != "" {
			does += " (" + m.Source() + ")"
		}
		if m.Stalls() {
			does += ". Stalls"
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", m, does, m.entry().argument)
	}
	return page.String()
}

func TestNamesAreUniqueAndKebabCase(t *testing.T) {
	require.Less(t, len(catalogue), 256)
	for _, m := range Moves() {
		assert.Regexp(t, `^[a-z0-9]+(-[a-z0-9]+)*$`, m.String())
		found, _ := Lookup(m.String())
		assert.Equal(t, m, found)
		assert.Equal(t, m.Family() == "driver-bugs", m.Source() != "", m)
	}
	_, found := Lookup("none")
	assert.False(t, found)
}
