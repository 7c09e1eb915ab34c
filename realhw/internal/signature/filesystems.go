package signature

import "encoding/binary"

func fileSystems(size int64) []rule {
	return []rule{
		// Linux. An external ext journal has the superblock of a file system.
		{"ext2/3/4", oneOf("\x53\xef"), at(kib + 56), isExt},
		{"XFS", oneOf("XFSB"), at(0), nil},
		// The log is a ring, so its first record may begin anywhere within the largest record's length.
		{"XFS log", oneOf("\xfe\xed\xba\xbe"), every(sectorBytes, 0, 256*kib), isXFSLogRecord},
		{"EXFS", oneOf("EXFS"), at(0), nil},
		// The superblock, its first mirror, and its place on a zoned drive.
		{"btrfs", oneOf("_BHRfS_M"), within(at(64*kib, 64*mib, 0), 64), nil},
		{"bcachefs", oneOf("\xc6\x85\x73\xf6\x66\xce\x90\xa9\xd9\x6a\x60\xcf\x80\x3d\xf7\xef"), within(at(4*kib, 2*mib, size-mib), 24), nil},
		{"bcachefs", oneOf(bcacheMagic), at(4*kib + 24), isEarlyBcachefs},
		{"f2fs", oneOf("\x10\x20\xf5\xf2"), at(kib), nil},
		{"JFS", oneOf("JFS1"), at(32 * kib), nil},
		{"JFS log", oneOf("\x21\x43\x65\x87"), at(4 * kib), nil},
		// Linux puts the second superblock in the last whole page, and libblkid looks in the last eight sectors.
		{"NILFS2", oneOf("\x34\x34"), within(at(kib, roundDown(size, pageBytes)-pageBytes, roundDown(size, sectorBytes)-pageBytes), 6), isNILFS},
		{"ReiserFS", oneOf("ReIsErFs", "ReIsEr2Fs", "ReIsEr3Fs"), at(64*kib+52, 8*kib+52, 8*kib+20), nil},
		{"Reiser4", oneOf("ReIsEr4"), at(64 * kib), nil},
		{"zonefs", oneOf("SFOZ"), at(0), nil},
		{"UBIFS", oneOf("\x31\x18\x10\x06"), at(0), nil},
		{"Minix", oneOf("\x7f\x13", "\x8f\x13", "\x68\x24", "\x78\x24"), at(kib + 16), isMinix(le)},
		{"Minix", oneOf("\x13\x7f", "\x13\x8f", "\x24\x68", "\x24\x78"), at(kib + 16), isMinix(be)},
		{"Minix", oneOf("\x5a\x4d"), at(kib + 24), isMinix3(le)},
		{"Minix", oneOf("\x4d\x5a"), at(kib + 24), isMinix3(be)},

		// Clusters.
		{"GFS or GFS2", oneOf("\x01\x16\x19\x70"), at(64 * kib), nil},
		// The superblock is block 2, whatever size blocks have.
		{"OCFS2", oneOf("OCFSV2"), doubling(kib, 8*kib), nil},
		{"OCFS", oneOf("OracleCFS"), at(8, 8*kib), nil},
		{"VMFS", oneOf("\x5e\xf1\xab\x2f"), at(2 * mib), nil},
		{"ScoutFS", oneOf("\x8b\x42\x3c\x10"), at(64*kib + 4), nil},

		// Read-only images.
		{"EROFS", oneOf("\xe2\xe1\xf5\xe0"), at(kib), nil},
		{"SquashFS", bothOrders("hsqs"), at(0), nil},
		{"cramfs", bothOrders("\x45\x3d\xcd\x28"), at(0, 512), nil},
		{"romfs", oneOf("-rom1fs-"), at(0), nil},
		{"ISO 9660", oneOf("CD001"), at(32*kib + 1), nil},
		{"High Sierra", oneOf("CDROM"), at(32*kib + 9), nil},
		// On a disc that is both, UDF's descriptors follow those of ISO 9660.
		{"UDF", oneOf("BEA01", "NSR02", "NSR03", "TEA01", "BOOT2", "CDW02"), every(2*kib, 32*kib+1, 64*kib), nil},

		// Windows and OS/2.
		{"NTFS", oneOf("NTFS    "), at(3), nil},
		{"ReFS", oneOf("ReFS\x00"), at(3), nil},
		{"exFAT", oneOf("EXFAT   "), at(3), nil},
		{"FAT", oneOf("FAT12", "FAT16", "FAT32", "FAT  ", "MSDOS", "MSWIN"), at(54, 82), nil},
		// BitLocker To Go begins with a FAT volume of this make.
		{"FAT", oneOf("MSWIN4.1"), at(3), nil},
		{"HPFS", oneOf("\x49\xe8\x95\xf9"), at(8 * kib), nil},

		// Apple.
		{"APFS", oneOf("NXSB"), at(32), nil},
		{"HFS+", oneOf("H+", "HX"), at(kib), isHFSPlus},
		// HFS+ may lie inside an HFS volume, and is then found as that.
		{"HFS", oneOf("BD"), at(kib), isHFS},

		// Other systems.
		{"UFS", ufsMagics, within(at(0, 8*kib, 64*kib, 256*kib), 1372), nil},
		{"HAMMER2", bothOrders("\x11\x20\x17\x05\x32\x4d\x41\x48"), at(0), nil},
		{"VxFS", bothOrders("\xf5\xfc\x01\xa5"), at(kib, 8*kib), nil},
		{"System V", bothOrders("\x20\x7e\x18\xfd"), within(at(0, 9*kib, 15*kib, 18*kib), 1016), nil},
		// Linux and libblkid disagree on the place and the length of this magic.
		{"Xenix", append(bothOrders("\x44\x55\x2b\x00"), "\x2b\x55\x44\x00"), at(2*kib-8, 2*kib), nil},
		{"SCO BFS", oneOf("\xce\xfa\xad\x1b"), at(0), nil},
		{"BeFS", bothOrders("BFS1"), at(32, 512+32), nil},
		{"NetWare NSS", oneOf("SPB5"), at(4 * kib), nil},
	}
}

var ufsMagics = bothOrders(
	"\x00\x01\x19\x54", "\x19\x54\x01\x19", // UFS1 and UFS2
	"\x19\x01\x20\x38",                                                             // NetBSD's UFS2 with extended attributes
	"\x00\x19\x56\x12", "\x00\x09\x50\x14", "\x00\x61\x21\x95", "\x05\x23\x19\x94", // HP-UX
)

// maxBlockShift is for ext and NILFS2, whose blocks are 1 KiB shifted left to at most 64 KiB.
const maxBlockShift = 6

func isExt(super []byte) bool { return le.Uint32(super[24:]) <= maxBlockShift }

// isEarlyBcachefs tells bcachefs from bcache, whose magic it once shared. Its versions begin above bcache's.
func isEarlyBcachefs(super []byte) bool { return le.Uint16(super[16:]) >= 9 }

func isNILFS(super []byte) bool {
	superBytes, blockShift := le.Uint16(super[8:]), le.Uint32(super[20:])
	return superBytes > 0 && superBytes <= kib && blockShift <= maxBlockShift
}

func isXFSLogRecord(header []byte) bool {
	version := be.Uint32(header[8:])
	return version >= 1 && version <= 3
}

// isMinix covers versions 1 and 2. The magic lies where Doorbell's own blocks have a request's
// number, so the size of the inode map matters too: it has a bit for each of at most 65,535 inodes.
func isMinix(order binary.ByteOrder) func([]byte) bool {
	return func(super []byte) bool {
		inodeMapBlocks, zoneShift := order.Uint16(super[4:]), order.Uint16(super[10:])
		return inodeMapBlocks >= 1 && inodeMapBlocks <= 16 && zoneShift == 0
	}
}

func isMinix3(order binary.ByteOrder) func([]byte) bool {
	return func(super []byte) bool {
		zoneShift, blockBytes := order.Uint16(super[12:]), order.Uint16(super[28:])
		return zoneShift == 0 && isBlockSize(uint32(blockBytes))
	}
}

func isHFSPlus(header []byte) bool { return isBlockSize(be.Uint32(header[40:])) }

// isHFS allows blocks of up to 64 MiB, since 65,535 of them are more than the largest volume.
func isHFS(header []byte) bool {
	blockBytes, nameBytes := be.Uint32(header[20:]), header[36]
	return blockBytes > 0 && blockBytes%sectorBytes == 0 && blockBytes <= 64*mib && nameBytes <= 27
}
