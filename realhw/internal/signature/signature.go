// Package signature recognises partition tables, file systems and other volumes
// by their magic numbers. It errs towards finding one, because the answer
// decides whether a drive may be overwritten. Finding none does not prove that a
// drive holds nothing: plain dm-crypt, for one, has no signature.
package signature

import (
	"bytes"
	"fmt"
	"io"
	"slices"
)

// Match is one thing found on a drive.
type Match struct {
	Name string
	// OffsetBytes is where its magic number lies.
	OffsetBytes int64
}

func (m Match) String() string { return fmt.Sprintf("%s at byte %d", m.Name, m.OffsetBytes) }

// pageBytes aligns every read, so that a drive of any block size can serve it.
const pageBytes = 4096

// Find returns what the drive holds, each name once. It reads aligned 4 KiB
// pages, the last cut off at the end of the drive. A read that fails is an error.
func Find(drive io.ReaderAt, sizeBytes int64) ([]Match, error) {
	var found []Match
	pages := map[int64][]byte{}
	for _, m := range marks(sizeBytes) {
		for _, offset := range m.offsets {
			if offset < 0 || offset >= sizeBytes || slices.ContainsFunc(found, func(f Match) bool { return f.Name == m.name }) {
				continue
			}
			start := offset &^ (pageBytes - 1)
			if pages[start] == nil {
				pages[start] = make([]byte, min(pageBytes, sizeBytes-start))
				if n, err := drive.ReadAt(pages[start], start); n < len(pages[start]) {
					return nil, fmt.Errorf("look for a signature at byte %d: %w", start, err)
				}
			}
			if bytes.HasPrefix(pages[start][offset-start:], []byte(m.magic)) {
				found = append(found, Match{m.name, offset})
			}
		}
	}
	return found, nil
}

// mark is a magic number and the places where it may lie, each inside one page.
type mark struct {
	name, magic string
	offsets     []int64
}

func at(offsets ...int64) []int64 { return offsets }

func marks(size int64) []mark {
	const (
		kib     = 1 << 10
		mdMagic = "\xfc\x4e\x2b\xa9"
	)
	// Swap ends its first page with the magic, whatever size pages had.
	swap := at(4*kib-10, 8*kib-10, 16*kib-10, 32*kib-10, 64*kib-10)
	zfs := zfsUberblocks(size)
	return []mark{
		{"GPT", "EFI PART", at(512, 4096)},
		{"GPT backup", "EFI PART", at(size&^511-512, size&^4095-4096)},
		{"MBR or boot sector", "\x55\xaa", at(510)},
		{"ext2/3/4", "\x53\xef", at(kib + 56)},
		{"XFS", "XFSB", at(0)},
		{"btrfs", "_BHRfS_M", at(64*kib+64, 64*kib*kib+64)},
		{"NTFS", "NTFS    ", at(3)},
		{"BitLocker", "-FVE-FS-", at(3)},
		{"exFAT", "EXFAT   ", at(3)},
		{"FAT", "FAT", at(54, 82)},
		{"swap", "SWAPSPACE2", swap},
		{"swap", "SWAP-SPACE", swap},
		{"hibernation image", "S1SUSPEND", swap},
		{"LVM", "LABELONE", at(0, 512, 1024, 1536)},
		{"LUKS", "LUKS\xba\xbe", at(0)},
		{"LUKS", "SKUL\xba\xbe", at(16 * kib)},
		// Versions 1.1, 1.2, 1.0 and 0.90 of the superblock.
		{"md RAID", mdMagic, at(0, 4*kib, (size-8*kib)&^(4*kib-1), size&^(64*kib-1)-64*kib)},
		{"ZFS", "\x0c\xb1\xba\x00\x00\x00\x00\x00", zfs},
		{"ZFS", "\x00\x00\x00\x00\x00\xba\xb1\x0c", zfs},
		{"f2fs", "\x10\x20\xf5\xf2", at(kib)},
		{"bcache", "\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81", at(4*kib + 24)},
		{"bcachefs", "\xc6\x85\x73\xf6\x66\xce\x90\xa9\xd9\x6a\x60\xcf\x80\x3d\xf7\xef", at(4*kib + 24)},
		{"ISO 9660", "CD001", at(32*kib + 1)},
		{"APFS", "NXSB", at(32)},
		{"Ceph BlueStore", "bluestore block device", at(0)},
	}
}

// zfsUberblocks covers the first and last of a pool member's four labels. The
// second half of a label is a ring, any slot of which may be the only one in use.
func zfsUberblocks(size int64) (offsets []int64) {
	const labelBytes, slotBytes = 256 << 10, 1 << 10
	for _, label := range at(0, size&^(labelBytes-1)-labelBytes) {
		for slot := int64(labelBytes / 2); slot < labelBytes; slot += slotBytes {
			offsets = append(offsets, label+slot)
		}
	}
	return offsets
}
