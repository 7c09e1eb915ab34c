package live

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheIncidentFolderIsBoundedAcrossRestarts(t *testing.T) {
	path := t.TempDir()
	put := func(name string, sizeBytes int64) string {
		name = filepath.Join(path, name)
		require.NoError(t, os.WriteFile(name, nil, 0o600))
		require.NoError(t, os.Truncate(name, sizeBytes))
		return name
	}
	// An earlier server filled the folder, and was killed in the middle of a file.
	for number := 999_901; number <= 999_900+maxIncidentFiles; number++ {
		put(fmt.Sprintf("incident-%06d-stall.scenario", number), 1)
	}
	notes, draft, freshDraft := put("notes.scenario", 2*maxIncidentBytes), put(".doorbell-OLD", 1), put(".doorbell-NEW", 1)
	require.NoError(t, os.Chtimes(draft, time.Time{}, time.Now().Add(-time.Hour)))
	require.NoError(t, os.Chtimes(freshDraft, time.Time{}, time.Now().Add(time.Hour)))

	folder, err := openIncidentFolder(path)
	require.NoError(t, err)
	save := func() (name string, kept []savedIncident) {
		name, err := folder.save("wrong-proposal", "text")
		require.NoError(t, err)
		kept, err = folder.list()
		require.NoError(t, err)
		return filepath.Base(name), kept
	}
	name, kept := save()
	assert.Equal(t, "incident-1000001-wrong-proposal.scenario", name)
	assert.Len(t, kept, maxIncidentFiles)
	assert.EqualValues(t, 999_902, kept[0].number)

	put("incident-1000002-crash.scenario", maxIncidentBytes-8)
	_, kept = save()
	assert.Equal(t, []savedIncident{
		{name, 1_000_001, 4}, {"incident-1000002-crash.scenario", 1_000_002, maxIncidentBytes - 8}, {"incident-1000003-wrong-proposal.scenario", 1_000_003, 4},
	}, kept)

	_, err = folder.save("crash", strings.Repeat("x", maxIncidentBytes+1))
	assert.ErrorContains(t, err, "bytes")
	assert.FileExists(t, notes)
	assert.FileExists(t, freshDraft)
	assert.NoFileExists(t, draft)
}
