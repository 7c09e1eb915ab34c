package signature

// raidMembers are mostly marked at the end of the drive, which leaves the start to the array's data.
func raidMembers(size int64) []rule {
	lastSector := sectorsFromEnd(size, 1)
	// DRBD takes the last whole page, or the first of a drive that holds only
	// metadata. libblkid looks at the last 4 KiB instead, aligned or not.
	drbd := at(roundDown(size, pageBytes)-pageBytes, 0, size-pageBytes)
	return []rule{
		// Versions 1.1, 1.2, 1.0 and 0.90 of the superblock.
		{"md RAID", bothOrders("\xfc\x4e\x2b\xa9"), at(0, 4*kib, roundDown(size, 4*kib)-8*kib, roundDown(size, 64*kib)-64*kib), nil},
		{"Intel RAID", oneOf("Intel Raid ISM Cfg Sig. "), blocksFromEnd(size, 2), nil},
		{"DDF RAID", bothOrders("\xde\x11\xde\x11"), blocksFromEnd(size, 1, 257), nil},
		{"SPDK RAID", oneOf("SPDKRAID"), at(0), nil},

		// Versions 8, 8.4 while in use, and 9.
		{"DRBD", oneOf("\x83\x74\x02\x6b", "\x83\x74\x02\x6c", "\x83\x74\x02\x6d"), within(drbd, 60), nil},
		// Version 0.7, which may also reserve the last 128 MiB.
		{"DRBD", oneOf("\x83\x74\x02\x6a"), within(append(drbd, roundDown(size, 4*kib)-128*mib), 28), nil},
		{"DRBD control volume", oneOf("$DRBDmgr=q"), at(0), nil},
		{"DRBD proxy log", oneOf("DRBDdlh*"), at(0), nil},

		// These controllers knew only 512-byte sectors. An image of such a disk may have been copied here.
		{"Adaptec RAID", oneOf("\x37\xfc\x4d\x1e"), lastSector, nil},
		{"HighPoint RAID", oneOf("\xf0\x16\x78\x5a", "\xfd\x16\x78\x5a"), at(9*sectorBytes + 32), nil},
		{"HighPoint RAID", oneOf("\xf3\x16\x78\x5a", "\xfd\x16\x78\x5a"), sectorsFromEnd(size, 11), nil},
		{"JMicron RAID", oneOf("JM"), lastSector, isJMicron},
		{"LSI RAID", oneOf("$XIDE$"), lastSector, nil},
		{"NVIDIA RAID", oneOf("NVIDIA"), sectorsFromEnd(size, 2), nil},
		{"Promise RAID", oneOf("Promise Technology, Inc."), sectorsFromEnd(size, 16, 63, 255, 256, 399, 591, 675, 735, 911, 951, 974, 991, 3087), nil},
		{"Silicon Image RAID", oneOf("\x00\x00\x00\x2f"), within(lastSector, 96), isSiliconImage},
		{"VIA RAID", oneOf("\x55\xaa"), lastSector, isVIA},
	}
}

func isJMicron(metadata []byte) bool {
	mode := metadata[48]
	return mode <= 5 && sumOfWords(metadata[:128]) <= 1
}

// isSiliconImage checks the sum because the magic, mostly zeros, is also the big-endian number 47.
func isSiliconImage(metadata []byte) bool { return sumOfWords(metadata[:320]) == 0 }

func isVIA(metadata []byte) bool {
	var sum byte
	for _, b := range metadata[:50] {
		sum += b
	}
	version := metadata[2]
	return version <= 2 && sum == metadata[50]
}

func sumOfWords(data []byte) (sum uint16) {
	for ; len(data) > 0; data = data[2:] {
		sum += le.Uint16(data)
	}
	return sum
}
