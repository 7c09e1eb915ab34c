//go:build linux

package vm_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/realhw/vm"
)

func commands(lines ...string) (list []vm.Command) {
	for _, line := range lines {
		list = append(list, vm.Command{Args: strings.Fields(line)})
	}
	return list
}

// image returns a path that would go wrong if QEMU parsed it.
func image(t *testing.T) string { return filepath.Join(t.TempDir(), `nbd:a, "b",size=1.img`) }

func formatted(t *testing.T, tool string) string {
	path := image(t)
	require.NoError(t, os.WriteFile(path, make([]byte, 4<<20), 0o600))
	output, err := exec.Command(tool, path).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

func boot(t *testing.T, config vm.Config) (vm.Result, error) {
	rigtest.Need(t, config.Modules...)
	t.Parallel()
	result, err := vm.Run(t.Context(), config)
	for _, output := range result.Outputs {
		t.Logf("%s", output.Stderr)
	}
	return result, err
}

func TestVFIO(t *testing.T) {
	data := make([]byte, 4<<20)
	rand.NewChaCha8([32]byte{}).Read(data)
	var live bytes.Buffer
	config := vm.Config{
		Commands: append(commands("conform", "fail confine refuse"), vm.Command{Args: []string{"echo"}, Env: []string{"STATUS=7"}, Stdout: &live}),
		Files:    []vm.File{{Name: "deep/a b,c", Data: data}},
		Trace:    true,
		Drives: []vm.Drive{
			smallBlocks:  {Image: image(t), Blocks: hugeBlocks},
			largeBlocks:  {Image: image(t), Blocks: 4096, BlockBytes: 4096, Namespace: 2, Volatile: true},
			withMetadata: {Image: image(t), Blocks: 4096, MetadataBytes: 8},
			failing: {Image: image(t), Blocks: 4096, BlockBytes: 4096, Namespace: tracedSpace, Errors: []vm.InjectedError{
				{Opcode: nvme.OpRead, LBA: new(nvme.LBA(badLBA))},
				{Opcode: nvme.OpWrite, After: 1, Once: true},
				{Opcode: nvme.OpFlush, Once: true},
			}},
		},
	}
	result, err := boot(t, config)
	require.NoError(t, err)
	conform, confine, echo := result.Outputs[0], result.Outputs[1], result.Outputs[2]

	t.Run("devicetest passes", func(t *testing.T) {
		t.Logf("%s", conform.Stdout)
		assert.Zero(t, conform.ExitStatus)
		for _, geometry := range []string{
			"BlockBytes:512 Capacity:4295000064 MaxTransfer:1024 ", "BlockBytes:4096 Capacity:4096 MaxTransfer:128 ",
			"AtomicBlocks:1 VolatileCache:true Deallocated:1 Model:QEMU NVMe Ctrl Serial:rig1 ",
		} {
			assert.Contains(t, string(conform.Stdout), geometry)
		}
	})
	t.Run("the IOMMU stops stray DMA and nothing else", func(t *testing.T) {
		assert.Zero(t, confine.ExitStatus)
		var stopped []string
		for _, fault := range result.Trace.Faults {
			require.Equal(t, vm.DMAFault{BDF: vm.BDF(failing), Address: fault.Address, Write: true}, fault)
			stopped = append(stopped, fmt.Sprintf("stopped %#x\n", fault.Address.Page()))
		}
		assert.Len(t, slices.Compact(slices.Clone(stopped)), 4)
		assert.Equal(t, string(confine.Stdout), strings.Join(slices.Compact(stopped), ""))
	})
	t.Run("the trace has each command", func(t *testing.T) {
		first := slices.IndexFunc(result.Trace.Commands, func(c vm.TracedCommand) bool { return c.Namespace == tracedSpace })
		require.Positive(t, first)
		var traced []string
		for _, c := range result.Trace.Commands[first:][:7] {
			traced = append(traced, fmt.Sprintf("%d %d %v %t %#x", c.Namespace, c.Opcode, c.Extents, c.Completed, uint16(c.Status)))
		}
		assert.Equal(t, []string{
			"7 2 [{40 1}] true 0x281", "7 2 [{41 1}] true 0x0",
			"7 1 [{2 1}] true 0x0", "7 1 [{3 1}] true 0x280", "7 1 [{4 1}] true 0x0", "7 0 [] true 0x280", "7 0 [] true 0x0",
		}, traced)
		assert.True(t, slices.ContainsFunc(result.Trace.Commands, func(c vm.TracedCommand) bool {
			return c.Opcode == nvme.OpDatasetManagement && len(c.Extents) > 0
		}))
	})
	t.Run("output and files come back", func(t *testing.T) {
		assert.Equal(t, 7, echo.ExitStatus)
		assert.True(t, bytes.Equal(data[:100_000], echo.Stdout) && bytes.Equal(echo.Stdout, live.Bytes()))
		require.Len(t, result.Files, 1)
		assert.True(t, result.Files[0].Name == "deep/copy" && bytes.Equal(data, result.Files[0].Data))
		assert.False(t, result.Cut)
	})
}

func TestBindingAndAPowerCut(t *testing.T) {
	rigtest.NeedLong(t)
	volatile := image(t)
	result, err := boot(t, vm.Config{
		Commands: commands("rebind cut"), Modules: []string{"nvme", "ext4"}, AllowCut: true,
		Drives: []vm.Drive{
			{Image: formatted(t, "/sbin/mkfs.ext4"), Serial: "a, b"},
			{Image: volatile, Blocks: 3, BlockBytes: blockBytes, Volatile: true},
			{Image: formatted(t, "/sbin/mkswap")},
		},
	})
	require.NoError(t, err)
	require.True(t, result.Cut)
	assert.Equal(t, vm.Interrupted, result.Outputs[0].ExitStatus)
	assert.Equal(t, "acknowledged", string(result.Outputs[0].Stdout))
	left, err := os.ReadFile(volatile)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(slices.Concat(block('f'), block(0), block(0)), left), "only the flushed write survives")
}

func TestAPanicIsAnError(t *testing.T) {
	rigtest.NeedLong(t)
	_, err := boot(t, vm.Config{Commands: commands("panic")})
	var failure *vm.GuestError
	require.ErrorAs(t, err, &failure)
	assert.ErrorContains(t, err, "before its final frame")
	assert.Contains(t, failure.Console, "Kernel panic")
}

func TestAHangIsAnError(t *testing.T) {
	rigtest.NeedLong(t)
	result, err := boot(t, vm.Config{Commands: commands("hang"), Timeout: 500 * time.Millisecond})
	require.ErrorAs(t, err, new(*vm.GuestError))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.Len(t, result.Outputs, 1)
	assert.Equal(t, vm.Interrupted, result.Outputs[0].ExitStatus)
}

func TestOnlyALackOfProgressEndsAGuest(t *testing.T) {
	rigtest.NeedLong(t)
	result, err := boot(t, vm.Config{Commands: commands("dawdle hang"), ProgressTimeout: progressTimeout})
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.Equal(t, "hanging", string(result.Outputs[0].Stdout))
	assert.Equal(t, []vm.File{{Name: "early", Data: []byte("sent")}}, result.Files)
}

func TestCancellingEndsTheRun(t *testing.T) {
	rigtest.Need(t)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, err := vm.Run(ctx, vm.Config{Commands: commands("hang")})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
