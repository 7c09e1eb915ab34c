package scenario

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABatchAndAFolderAreWrittenAsTheyWereRead(t *testing.T) {
	const text = opening + "mediator log=writes log-segment=300 log-cap=900 log-upgrade\n\nflush r1\nflush r1000000\nbatch r1000000 r1 r0 r1\npower-cut log-changes=0x5\n"
	s, err := Parse("f", []byte(text))
	require.NoError(t, err)
	require.Equal(t, Mediator{Line: 2, Log: "writes", LogSegmentBytes: 300, LogCapBytes: 900, LogUpgrade: true}, s.Mediator)
	require.Equal(t, Step{Line: 6, Verb: Batch, Members: ListOf(1_000_000, 1, 0, 1)}, s.Steps[2])
	require.EqualValues(t, 5, s.Steps[3].LogChanges)
	require.Equal(t, text, s.String())

	require.NoError(t, s.Validate())
	s.Steps[2].Members = RequestList{}
	require.ErrorContains(t, s.Validate(), "want from 1 to 256 requests")
}

func TestBadBatchesAndFolders(t *testing.T) {
	for line, message := range map[string]string{
		"batch":       "REQUEST is missing",
		"batch r1 d1": "want r0 to r1000000",
		"batch r1 r2": "no earlier step submits r2",
		"batch" + strings.Repeat(" r1", MaxBatch+1): "want from 1 to 256 requests",
	} {
		assertRefused(t, opening+"flush r1\n"+line, 3, message)
	}
	for _, settings := range []string{"log-cap=900", "log-upgrade", "log=memory log-segment=300"} {
		assertRefused(t, opening+"mediator "+settings, 2, "need log-segment, and that needs a log which is not in memory")
	}
}
