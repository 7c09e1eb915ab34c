package signature

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const size = 1<<20 + 512

// strict is a drive that serves only aligned reads.
type strict struct{ io.ReaderAt }

func (s strict) ReadAt(data []byte, offset int64) (int, error) {
	if offset%4096 != 0 || len(data)%512 != 0 {
		return 0, errors.New("unaligned")
	}
	return s.ReaderAt.ReadAt(data, offset)
}

func TestEachSignature(t *testing.T) {
	for _, c := range []struct {
		name   string
		offset int64
		magic  string
	}{
		{"MBR or boot sector", 0x1fe, "\x55\xaa"},
		{"GPT", 0x200, "EFI PART"}, {"GPT", 0x1000, "EFI PART"},
		{"GPT backup", 0x100000, "EFI PART"}, {"GPT backup", 0xff000, "EFI PART"},
		{"ext2/3/4", 0x438, "\x53\xef"}, {"XFS", 0, "XFSB"}, {"btrfs", 0x10040, "_BHRfS_M"},
		{"NTFS", 3, "NTFS    "}, {"exFAT", 3, "EXFAT   "}, {"FAT", 0x36, "FAT16"}, {"FAT", 0x52, "FAT32"},
		{"swap", 0xff6, "SWAPSPACE2"}, {"swap", 0xfff6, "SWAPSPACE2"},
		{"LVM", 0x200, "LABELONE"}, {"LUKS", 0, "LUKS\xba\xbe"},
		{"md RAID", 0x1000, "\xfc\x4e\x2b\xa9"}, {"md RAID", 0xfe000, "\xfc\x4e\x2b\xa9"}, {"md RAID", 0xf0000, "\xfc\x4e\x2b\xa9"},
		{"ZFS", 0x21000, "\x0c\xb1\xba"}, {"ZFS", 0xffc00, "\x0c\xb1\xba"},
		{"f2fs", 0x400, "\x10\x20\xf5\xf2"}, {"ISO 9660", 0x8001, "CD001"}, {"APFS", 0x20, "NXSB"},
		{"bcache", 0x1018, "\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81"},
		{"Ceph BlueStore", 0, "bluestore block device\n"},
	} {
		drive := make([]byte, size)
		copy(drive[c.offset:], c.magic)
		found, err := Find(strict{bytes.NewReader(drive)}, size)
		require.NoError(t, err)
		assert.Equal(t, []Match{{c.name, c.offset}}, found)
	}
}

func TestWhatRealToolsMake(t *testing.T) {
	for tool, name := range map[string]string{"/sbin/mke2fs": "ext2/3/4", "/sbin/mkswap": "swap"} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(tool); err != nil {
				t.Skip(err)
			}
			path := filepath.Join(t.TempDir(), "image")
			require.NoError(t, os.WriteFile(path, make([]byte, size), 0o600))
			require.NoError(t, exec.Command(tool, path).Run())
			drive, err := os.ReadFile(path)
			require.NoError(t, err)
			found, err := Find(bytes.NewReader(drive), size)
			require.NoError(t, err)
			require.Len(t, found, 1)
			assert.Equal(t, name, found[0].Name)
		})
	}
}

func TestBlankAndRandomDrivesHoldNothing(t *testing.T) {
	noise := make([]byte, size)
	rand.NewChaCha8([32]byte{}).Read(noise)
	for _, drive := range [][]byte{nil, make([]byte, 511), make([]byte, size), bytes.Repeat([]byte{0xff}, size), noise} {
		found, err := Find(bytes.NewReader(drive), int64(len(drive)))
		assert.NoError(t, err)
		assert.Empty(t, found)
	}
}

func TestAnUnreadableDriveIsNotBlank(t *testing.T) {
	_, err := Find(bytes.NewReader(make([]byte, size/2)), size)
	assert.ErrorIs(t, err, io.EOF)
}
