package signature

func partitionTables(size int64) []rule {
	return []rule{
		{"GPT", oneOf("EFI PART"), doubling(sectorBytes, pageBytes), nil},
		{"GPT backup", oneOf("EFI PART"), blocksFromEnd(size, 1), nil},
		{"MBR or boot sector", oneOf("\x55\xaa"), at(510), isBootSector},
		{"BSD disklabel", bothOrders("\x57\x45\x56\x82"), at(64, 128, 512), nil},
		{"Sun disklabel", oneOf("\xda\xbe"), at(508), hasSunChecksum},
		{"Solaris VTOC", oneOf("\xee\xde\x0d\x60"), at(512 + 12), nil},
		{"UnixWare VTOC", oneOf("\xee\xde\x0d\x60"), at(29*sectorBytes + 156), nil},
		{"SGI disklabel", oneOf("\x0b\xe5\xa9\x41"), at(0), nil},
		{"AIX disk", oneOf("\xc9\xc2\xd4\xc1"), at(0), nil},
		{"Ultrix disklabel", oneOf("\x57\x29\x03\x00\x01\x00\x00\x00"), at(16*kib - 72), nil},
		// "ER" and the block size.
		{"Apple partition map", oneOf("ER\x02\x00", "ER\x04\x00", "ER\x08\x00", "ER\x10\x00"), at(0), nil},
		{"Atari partition table", atariEntries(), every(12, 454, 502), nil},
	}
}

// isBootSector accepts the jump or the sector size with which a volume's boot sector
// begins, or four partition entries. One of those may have a boot flag that is not valid.
func isBootSector(sector []byte) bool {
	if sector[0] == 0xeb && sector[2] == 0x90 || isBlockSize(uint32(le.Uint16(sector[11:]))) {
		return true
	}
	validFlags := 0
	for _, entry := range every(16, 446, 510) {
		if sector[entry] == 0 || sector[entry] == 0x80 {
			validFlags++
		}
	}
	return validFlags >= 3
}

func hasSunChecksum(sector []byte) bool {
	var sum uint16
	for ; len(sector) > 0; sector = sector[2:] {
		sum ^= be.Uint16(sector)
	}
	return sum == 0
}

// atariEntries stand in for the magic that the table lacks: an entry
// in use begins with its flags, bootable or not, and its type.
func atariEntries() (magics []string) {
	for _, kind := range oneOf("GEM", "BGM", "XGM", "F32", "LNX", "SWP", "RAW") {
		magics = append(magics, "\x01"+kind, "\x81"+kind)
	}
	return magics
}
