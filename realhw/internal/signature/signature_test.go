package signature

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	size          = 1<<20 + 512
	bcachefsMagic = "\xc6\x85\x73\xf6\x66\xce\x90\xa9\xd9\x6a\x60\xcf\x80\x3d\xf7\xef"
	zfsConfig     = "\x01\x01\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x01"
)

// strict is a drive that serves only aligned reads.
type strict struct{ io.ReaderAt }

func (s strict) ReadAt(data []byte, offset int64) (int, error) {
	if offset%4096 != 0 || len(data)%512 != 0 {
		return 0, errors.New("unaligned")
	}
	return s.ReaderAt.ReadAt(data, offset)
}

// namesOn returns the names of what Find finds.
func namesOn(t *testing.T, drive io.ReaderAt, sizeBytes int64) (names []string) {
	t.Helper()
	found, err := Find(drive, sizeBytes)
	require.NoError(t, err)
	for _, match := range found {
		names = append(names, match.Name)
	}
	return names
}

// TestEachSignature needs no program. It has the only test of the formats that
// no Debian tool writes to a file and that Debian's blkid does not name.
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
		{"GPT", 0x800, "EFI PART"}, {"btrfs", 0x40, "_BHRfS_M"},
		{"SPDK blobstore", 0, "SPDKBLOB"}, {"SPDK RAID", 0, "SPDKRAID"},
		{"dm-writecache", 0, "\x21\x93\x48\x23"}, {"dm-zoned", 0, "DBZD"}, {"dm-clone metadata", 0x20, "\x64\x7f\xf2\x8a"},
		{"FreeBSD GEOM", 0x100000, "GEOM::ELI"}, {"FreeBSD GEOM", 0xff000, "GEOM::MIRROR"},
		{"HAMMER2", 0, "\x11\x20\x17\x052MAH"}, {"UFS", 0x1055c, "\x38\x20\x01\x19"},
		{"ScoutFS", 0x10004, "\x8b\x42\x3c\x10"}, {"OpenSVC heartbeat", 4, "\x3d\xc1\x3c\x87\xc0\x5b\xe3\xb6"},
		{"Core Storage or FileVault", 0x58, "CS\x01"}, {"UnixWare VTOC", 0x3a9c, "\xee\xde\x0d\x60"},
		{"OCFS", 8, "OracleCFS"}, {"Xenix", 0x7f8, "\x44\x55\x2b"}, {"cramfs", 0x200, "\x45\x3d\xcd\x28"},
		{"DRBD", 0xff03c, "\x83\x74\x02\x6c"}, {"DDF RAID", 0x100000, "\x11\xde\x11\xde"},
		{"bcachefs", 0x1018, bcachefsMagic}, {"bcachefs", 0x218, bcachefsMagic},
		// A cache drive, by each of its labels.
		{"ZFS", 0x4000, zfsConfig}, {"ZFS", 0x44000, zfsConfig}, {"ZFS", 0x84000, zfsConfig}, {"ZFS", 0xc4000, zfsConfig},
		// With blocks of 4096 bytes, which blkid cannot be told that a file has.
		{"Intel RAID", 0xfe000, "Intel Raid ISM Cfg Sig. "}, {"DDF RAID", 0xff000, "\xde\x11\xde\x11"},
	} {
		drive := make([]byte, size)
		copy(drive[c.offset:], c.magic)
		found, err := Find(strict{bytes.NewReader(drive)}, size)
		require.NoError(t, err)
		assert.Equal(t, []Match{{c.name, c.offset}}, found)
	}
}

func TestATinyDriveIsLookedAtToItsEnd(t *testing.T) {
	for sectors := 1; sectors <= 40; sectors++ {
		drive := make([]byte, sectors*512)
		copy(drive[len(drive)-512:], "\xde\x11\xde\x11")
		assert.Equal(t, []string{"DDF RAID"}, namesOn(t, strict{bytes.NewReader(drive)}, int64(len(drive))), sectors)
	}
}

func TestABootSectorNeedsOnlyOneMoreSign(t *testing.T) {
	for sign, c := range map[string]struct {
		offset int
		bytes  string
	}{
		"a jump":        {0, "\xeb\x3c\x90"},
		"a sector size": {11, "\x00\x10"},
		"three entries": {462, "\x80" + string(make([]byte, 47))},
	} {
		drive := append(bytes.Repeat([]byte{0xcc}, 510), 0x55, 0xaa)
		require.Empty(t, namesOn(t, bytes.NewReader(drive), 512))
		copy(drive[c.offset:], c.bytes)
		assert.Equal(t, []string{"MBR or boot sector"}, namesOn(t, bytes.NewReader(drive), 512), sign)
	}
}

func TestBcachefsIsToldFromBcache(t *testing.T) {
	drive := make([]byte, size)
	copy(drive[0x1010:], "\x0d\x00\x0d\x00\x00\x00\x00\x00\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81")
	assert.Equal(t, []string{"bcachefs"}, namesOn(t, bytes.NewReader(drive), size))
}

func TestAnUnreadableDriveIsNotBlank(t *testing.T) {
	_, err := Find(bytes.NewReader(make([]byte, size/2)), size)
	assert.ErrorIs(t, err, io.EOF)
}
