package realhw

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// Release 850eed1 wrote the record, which has lost its tail. It found 46 writes in it, and the checksum is of what it left on the model.
func TestARecordOfVersion1StillVerifies(t *testing.T) {
	const record, first192Blocks = "testdata/cut-version-1.commitlog", "40bfe2d33251454b6407fa69c81c92185cfee7dfe199618377ca0af949d0e7ff"
	drive, config := newCutDrive(t, model.Config{NoCache: true})
	pattern, media := direct.Pattern{Execution: 0x44b2c0a7 << 32, BlockBytes: 512}, make([]byte, 280*512)
	pattern.Fill(media, 0)
	require.Equal(t, first192Blocks, fmt.Sprintf("%x", sha256.Sum256(media[:192*512])))
	drive.store(t, 0, media)
	const lastGuard nvme.LBA = 1<<20 - guardBlocks
	pattern.Fill(media, lastGuard)
	drive.store(t, lastGuard, media[:guardBlocks*512])

	report, err := VerifyAfterCut(t.Context(), config, record)
	require.NoError(t, err)
	assert.Empty(t, report.Violations)
	assert.Equal(t, Tally{Writes: 46}, report.Drives[0].PowerCuts[0].Flushed)
	assert.Equal(t, GuardsWhole, report.Drives[0].Guards)

	drive.store(t, 277, make([]byte, 512))
	report, err = VerifyAfterCut(t.Context(), config, record)
	require.NoError(t, err)
	require.Equal(t, sim.Violation, report.Verdict)
	assert.Equal(t, Tally{Writes: 46, Lost: 1, FirstLost: 277}, report.Drives[0].PowerCuts[0].Flushed)
	assert.Contains(t, report.findViolation(check.Durability, check.BlameDevice).Message, "flushed write lost: LBA 277 holds zeros")

	config.Blocks = 1 << 19
	_, err = VerifyAfterCut(t.Context(), config, record)
	assert.ErrorContains(t, err, "another drive, namespace or window")
}
