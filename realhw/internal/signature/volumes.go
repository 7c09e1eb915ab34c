package signature

const bcacheMagic = "\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81"

// volumes are all that is not a partition table, a file system or a member of a RAID.
func volumes(size int64) []rule {
	// Swap ends its first page with the magic, whatever size pages had.
	swap := within(doubling(4*kib, 256*kib), -10)
	zfsConfigs, zfsUberblocks := zfsLabels(size)
	return []rule{
		{"swap", oneOf("SWAPSPACE2", "SWAP-SPACE"), swap, nil},
		{"hibernation image", oneOf("S1SUSPEND", "S2SUSPEND", "ULSUSPEND", "LINHIB0001"), swap, nil},
		// TuxOnIce.
		{"hibernation image", oneOf("\xed\xc3\x02\xe9\x98\x56\xe5\x0c"), at(0), nil},

		// Volume managers and storage pools.
		{"LVM", oneOf("LABELONE"), every(sectorBytes, 0, 2*kib), nil},
		{"LVM1", oneOf("HM\x01\x00", "HM\x02\x00"), at(0), nil},
		{"ZFS", bothOrders("\x0c\xb1\xba\x00\x00\x00\x00\x00"), zfsUberblocks, nil},
		// Cache drives and spares have no uberblocks. This is the header of the
		// list that configures every member: XDR, from a host of either byte order.
		{"ZFS", oneOf("\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01", "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01"), zfsConfigs, nil},
		{"Stratis", oneOf("!Stra0tis\x86\xff\x02^Arh"), within(at(sectorBytes, 9*sectorBytes), 4), nil},
		{"Ceph BlueStore", oneOf("bluestore block device"), at(0), nil},
		{"SPDK blobstore", oneOf("SPDKBLOB"), at(0), nil},
		{"Oracle ASM", oneOf("ORCLDISK"), at(32), nil},
		{"VMFS volume", oneOf("\x0d\xd0\x01\xc0"), at(mib), nil},
		{"mpool", oneOf("mpoolDev"), at(0), nil},
		{"UBI", oneOf("UBI#"), at(0), nil},
		{"OpenSVC heartbeat", oneOf("\x3d\xc1\x3c\x87\xc0\x5b\xe3\xb6"), at(4), nil},
		// FreeBSD's mirrors, stripes, labels and GELI encryption.
		{"FreeBSD GEOM", oneOf("GEOM::"), blocksFromEnd(size, 1), nil},

		// Caches, and targets of the device mapper.
		{"bcache", oneOf(bcacheMagic), at(4*kib + 24), func(super []byte) bool { return !isEarlyBcachefs(super) }},
		{"VDO", oneOf("dmvdo001"), at(0), nil},
		{"dm-integrity", oneOf("integrt\x00"), at(0), nil},
		{"dm-verity", oneOf("verity\x00\x00"), at(0), nil},
		{"dm-snapshot", oneOf("SnAp"), at(0), nil},
		{"dm-writecache", oneOf("\x21\x93\x48\x23"), at(0), nil},
		{"dm-zoned", oneOf("DBZD"), at(0), nil},
		{"dm-thin metadata", oneOf("\xba\x52\x9c\x01\x00\x00\x00\x00"), at(32), nil},
		{"dm-cache metadata", oneOf("\x03\xc4\x18\x00\x00\x00\x00\x00"), at(32), nil},
		{"dm-era metadata", oneOf("\x7b\x07\xc1\x7e\x00\x00\x00\x00"), at(32), nil},
		{"dm-clone metadata", oneOf("\x64\x7f\xf2\x8a\x00\x00\x00\x00"), at(32), nil},

		// Encryption. The second header of LUKS2 follows the first, which has one of nine sizes.
		{"LUKS", oneOf("LUKS\xba\xbe"), at(0), nil},
		{"LUKS", oneOf("SKUL\xba\xbe"), doubling(16*kib, 4*mib), nil},
		{"BitLocker", oneOf("-FVE-FS-"), at(3), nil},
		// "CS" and the checksum's algorithm.
		{"Core Storage or FileVault", oneOf("CS\x01\x00\x00\x00"), at(88), nil},

		// The disks of virtual machines, written straight to a drive.
		{"qcow image", oneOf("QFI\xfb"), at(0), nil},
		{"VMDK image", oneOf("KDMV"), at(0), nil},
		{"VHDX image", oneOf("vhdxfile"), at(0), nil},
	}
}

// zfsLabels covers a pool member's four labels, two at each end. The second
// half of a label is a ring, any slot of which may be the only one in use.
func zfsLabels(size int64) (configs, uberblocks []int64) {
	const labelBytes = 256 * kib
	end := roundDown(size, labelBytes)
	labels := at(0, labelBytes, end-2*labelBytes, end-labelBytes)
	for _, label := range labels {
		uberblocks = append(uberblocks, every(kib, label+labelBytes/2, label+labelBytes)...)
	}
	return within(labels, 16*kib), uberblocks
}
