package serve

import (
	"flag"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

func TestListen(t *testing.T) {
	t.Chdir(t.TempDir())
	const path = "a b&c+?.sock"
	listener, err := Listen(path)
	require.NoError(t, err)
	assert.Equal(t, "nbd+unix:///?socket=a%20b%26c%2B%3F.sock", URI(listener))

	_, err = Listen(path)
	assert.ErrorContains(t, err, "exists")
	conn, err := net.Dial("unix", path)
	require.NoError(t, err, "the second left the first one's socket alone")
	assert.NoError(t, conn.Close())
	assert.NoError(t, listener.Close())
	assert.NoFileExists(t, path)

	for path, says := range map[string]string{"": "abstract", "@hidden": "abstract", strings.Repeat("x", 120): "too long"} {
		_, err = Listen(path)
		assert.ErrorContains(t, err, says)
	}
}

func TestMovesAreNamedAloneOrByFamily(t *testing.T) {
	setLBA, _ := adversary.Lookup("set-lba")
	moves, err := parseMoves([]string{" Set-LBA=200 ", "discards"})
	require.NoError(t, err)
	assert.Equal(t, move{setLBA, 200, true}, moves[0])
	for _, m := range moves[1:] {
		assert.Equal(t, "discards", m.Family())
		assert.False(t, m.fixed)
	}
	moves, err = parseMoves([]string{"all"})
	require.NoError(t, err)
	assert.Len(t, moves, len(adversary.Moves()))
}

func FuzzMoves(f *testing.F) {
	for _, seed := range []string{"all", "set-lba=200,tokens", "=", "none"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names := strings.Split(list, ",")
		moves, err := parseMoves(names)
		require.Equal(t, err == nil, len(moves) >= len(names))
		for _, m := range moves {
			require.NotZero(t, m.Move)
		}
	})
}

var update = flag.Bool("update", false, "rewrite the sample summaries")

func TestSummariesKeepTheirForm(t *testing.T) {
	s := newSummary(1<<20, 4096)
	s.Verdict, s.Windows, s.Clients, s.Requests, s.Commands, s.Digest = sim.Violation, 2, 1, 3, 4, "00"
	s.Drive = &Drive{Device: "0000:00:10.0", Model: "a\x1b[2Jb", Serial: "rig0", Emulated: true, FirstLBA: 64}
	s.Operations["write"], s.Strikes["shift-lba"], s.Rejections["stale"], s.BlocksRead = 3, 1, 0, BlocksRead{Judged: 8, Wrong: 1}
	s.Checks = map[check.Name]Status{check.DMA: Passed, check.Durability: Partial, check.Order: NotRun, check.Progress: Violated}
	s.Violations = []Violation{{Check: check.Progress, Blame: check.BlameDriver, Seed: 1, Window: 2, Times: 1, Message: "it said\nPASS", Events: []string{"client r1"}}}
	s.Inconclusive = []string{"no hostile move was made"}

	var text, json strings.Builder
	require.NoError(t, WriteText(&text, s))
	require.NoError(t, WriteJSON(&json, s))
	for path, got := range map[string]string{"testdata/summary.txt": text.String(), "testdata/summary-1.json": json.String()} {
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got), 0o666))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), got)
	}
}
