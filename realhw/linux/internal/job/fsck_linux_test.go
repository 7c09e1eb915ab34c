package job

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

func TestAnythingThatE2fsckFindsIsAFailure(t *testing.T) {
	t.Setenv("PATH", os.Getenv("PATH")+":/sbin")
	testenv.NeedProgram(t, "debugfs")
	// e2fsck exits with 0 after the second.
	for _, damage := range []string{"freei <11>", "ssv free_blocks_count 5"} {
		image := filepath.Join(t.TempDir(), "image")
		_, err := runProgram("mke2fs", "-q", "-t", "ext4", image, "4M")
		require.NoError(t, err)
		_, err = runFsck(image)
		require.NoError(t, err)
		_, err = runProgram("debugfs", "-w", "-R", damage, image)
		require.NoError(t, err)
		output, err := runFsck(image)
		assert.Error(t, err, output)
	}
}
