package signature

import (
	"encoding/binary"
	"hash/crc32"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// builtBytes is large enough for blkid to look for every format, and not round.
const builtBytes = 64<<20 + 3*512

// fields are the bytes of an image by their offsets. A negative one counts from the end.
type fields map[int64]string

func zeros(n int) string { return string(make([]byte, n)) }

func le32(n uint32) string { return string(binary.LittleEndian.AppendUint32(nil, n)) }

func be32(n uint32) string { return string(binary.BigEndian.AppendUint32(nil, n)) }

func crc32c(data string) string {
	return le32(crc32.Checksum([]byte(data), crc32.MakeTable(crc32.Castagnoli)))
}

func stratisHeader() string {
	body := "!Stra0tis\x86\xff\x02^Arh" + zeros(12) + strings.Repeat("a", 64) + zeros(416)
	return crc32c(body) + body
}

func mpoolHeader() string {
	body := "mpoolDev" + zeros(54)
	return body + crc32c(body)
}

// mdHeader is a version 1 superblock, whose checksum is the sum of its words.
func mdHeader(sector uint32) string {
	const magic, version = 0xa92b4efc, 1
	return le32(magic) + le32(version) + zeros(136) + le32(sector) + zeros(68) + le32(magic+version+sector)
}

// ddfHeader has a checksum of the whole sector, itself taken as all ones.
func ddfHeader() string {
	const magic, ones = 0xde11de11, 0xffffffff
	return be32(magic) + be32(^crc32.Update(ones, crc32.IEEETable, []byte(be32(magic)+be32(ones)+zeros(504))))
}

// drbdHeader has the magic, and says that a bit of the bitmap stands for 4 KiB.
func drbdHeader(magic uint32) string { return zeros(60) + be32(magic) + zeros(16) + be32(4096) }

// builtImages are of the formats that no Debian tool writes to a regular file.
// Each has just what blkid, which calls it blkidType, takes for such a volume.
var builtImages = []struct {
	name, blkidType string
	fields          fields
}{
	{"AIX disk", "aix", fields{0: "\xc9\xc2\xd4\xc1"}},
	{"Solaris VTOC", "solaris", fields{524: le32(0x600ddeee) + le32(1)}},
	{"Ultrix disklabel", "ultrix", fields{16312: le32(0x032957) + le32(1)}},

	{"EXFS", "exfs", fields{0: "EXFS" + be32(4096) + be32(0) + be32(4096), 80: be32(1) + be32(4096) + be32(1), 102: "\x02\x00\x01\x00\x00\x10", 120: "\x0c\x09\x08\x04"}},
	{"zonefs", "zonefs", fields{0: zonefsHeader()}},
	{"Minix", "minix", fields{1024: "\x00\x20\x01\x00\x00\x01\x00\x01\x00\x05", 1040: "\x13\x8f\x00\x01"}},
	{"ReiserFS", "reiserfs", fields{8192 + 12: le32(18), 8192 + 44: "\x00\x10", 8192 + 52: "ReIsErFs"}},
	{"GFS or GFS2", "gfs", fields{65536: be32(0x01161970), 65536 + 24: be32(1309) + be32(1401)}},
	{"OCFS", "ocfs", fields{8192: "OracleCFS"}},
	{"VMFS", "VMFS", fields{2 << 20: le32(0x2fabf15e)}},
	{"SquashFS", "squashfs3", fields{0: "sqsh", 28: "\x00\x03"}},
	{"High Sierra", "iso9660", fields{32768 + 8: "\x01CDROM\x01", 32768 + 136: "\x00\x08\x08\x00", 32768 + 182: le32(20) + be32(20) + le32(2048) + be32(2048), 20 * 2048: "\x22\x00" + le32(20) + be32(20), 20*2048 + 32: "\x01"}},
	{"ReFS", "ReFS", fields{3: "ReFS", 16: "FSRS"}},
	{"HPFS", "hpfs", fields{8192: le32(0xf995e849), 8704: le32(0xf9911849)}},
	{"HFS+", "hfsplus", fields{1024: "H+\x00\x04", 1064: be32(4096)}},
	{"HFS+", "hfsplus", fields{1024: "HX\x00\x05", 1064: be32(512)}},
	{"HFS", "hfsplus", fields{1024: "BD", 1044: be32(4096), 1148: "H+\x00\x01", 5120: "H+\x00\x04", 5160: be32(4096)}},
	{"UFS", "ufs", fields{1372: le32(0x19540119)}},
	{"UFS", "ufs", fields{65536 + 1372: le32(0x19540119)}},
	{"UFS", "ufs", fields{262144 + 1372: be32(0x19540119)}},
	{"UFS", "ufs", fields{8192 + 1372: be32(0x00195612)}},
	{"UFS", "ufs", fields{8192 + 1372: be32(0x00095014)}},
	{"UFS", "ufs", fields{8192 + 1372: be32(0x00612195)}},
	{"UFS", "ufs", fields{8192 + 1372: be32(0x05231994)}},
	{"VxFS", "vxfs", fields{1024: le32(0xa501fcf5)}},
	{"VxFS", "vxfs", fields{8192: be32(0xa501fcf5)}},
	{"System V", "sysv", fields{1016: le32(0xfd187e20)}},
	{"System V", "sysv", fields{18*1024 + 1016: be32(0xfd187e20)}},
	{"Xenix", "xenix", fields{2048: "\x2b\x55\x44"}},
	{"NetWare NSS", "nss", fields{4096: "SPB5"}},

	{"md RAID", "linux_raid_member", fields{64<<20 - 65536: le32(0xa92b4efc)}},
	{"md RAID", "linux_raid_member", fields{64<<20 - 65536: be32(0xa92b4efc)}},
	{"md RAID", "linux_raid_member", fields{64<<20 - 8192: mdHeader(64<<11 - 16)}},
	{"md RAID", "linux_raid_member", fields{0: mdHeader(0)}},
	{"md RAID", "linux_raid_member", fields{4096: mdHeader(8)}},
	{"Intel RAID", "isw_raid_member", fields{-1024: "Intel Raid ISM Cfg Sig. 1.3.00"}},
	{"DDF RAID", "ddf_raid_member", fields{-512: ddfHeader()}},
	{"DDF RAID", "ddf_raid_member", fields{-257 * 512: ddfHeader()}},
	{"DRBD", "drbd", fields{-4096: drbdHeader(0x8374026b)}},
	{"DRBD", "drbd", fields{-4096: drbdHeader(0x8374026c)}},
	{"DRBD control volume", "drbdmanage_control_volume", fields{0: "$DRBDmgr=q\x00" + strings.Repeat("a", 32) + "\n"}},
	{"DRBD proxy log", "drbdproxy_datalog", fields{0: "DRBDdlh*"}},
	{"Adaptec RAID", "adaptec_raid_member", fields{-512: be32(0x37fc4d1e), -256: "DPTM"}},
	{"HighPoint RAID", "hpt37x_raid_member", fields{4640: le32(0x5a7816f0)}},
	{"HighPoint RAID", "hpt45x_raid_member", fields{-11 * 512: le32(0x5a7816f3)}},
	{"JMicron RAID", "jmicron_raid_member", fields{-512: "JM\x00\x01\xb6\xb1"}},
	{"LSI RAID", "lsi_mega_raid_member", fields{-512: "$XIDE$"}},
	{"NVIDIA RAID", "nvidia_raid_member", fields{-1024: "NVIDIA  " + le32(30) + le32(0x9b96684b)}},
	{"Promise RAID", "promise_fasttrack_raid_member", fields{-63 * 512: "Promise Technology, Inc."}},
	{"Promise RAID", "promise_fasttrack_raid_member", fields{-3087 * 512: "Promise Technology, Inc."}},
	{"Silicon Image RAID", "silicon_medley_raid_member", fields{-512 + 96: le32(0x2f000000), -512 + 318: "\x00\xd1"}},
	{"VIA RAID", "via_raid_member", fields{-512: "\x55\xaa\x02", -512 + 50: "\x01"}},

	{"swap", "swap", fields{4086: "SWAP-SPACE"}},
	{"hibernation image", "swsuspend", fields{4086: "S1SUSPEND"}},
	{"hibernation image", "swsuspend", fields{8182: "S2SUSPEND"}},
	{"hibernation image", "swsuspend", fields{16374: "ULSUSPEND"}},
	{"hibernation image", "swsuspend", fields{65526: "LINHIB0001"}},
	{"hibernation image", "swsuspend", fields{0: "\xed\xc3\x02\xe9\x98\x56\xe5\x0c"}},
	{"LVM1", "LVM1_member", fields{0: "HM\x01"}},
	{"Stratis", "stratis", fields{512: stratisHeader()}},
	{"Stratis", "stratis", fields{4608: stratisHeader()}},
	{"Ceph BlueStore", "ceph_bluestore", fields{0: "bluestore block device\n"}},
	{"Oracle ASM", "oracleasm", fields{0: "\x01\x82\x01\x01", 32: "ORCLDISK"}},
	{"VMFS volume", "VMFS_volume_member", fields{1 << 20: le32(0xc001d00d)}},
	{"mpool", "mpool", fields{0: mpoolHeader()}},
	{"VDO", "vdo", fields{0: "dmvdo001"}},
	{"dm-integrity", "DM_integrity", fields{0: "integrt\x00\x01"}},
	{"dm-snapshot", "DM_snapshot_cow", fields{0: "SnAp"}},
	{"BitLocker", "BitLocker", fields{0: "\xeb\x52\x90-FVE-FS-"}},
	{"FAT", "BitLocker", fields{0: "\xeb\x58\x90MSWIN4.1", 440: le32(8192), 8192: "-FVE-FS-"}},
	{"BeFS", "befs", befsFields()},
}

// zonefsHeader has a checksum of the whole page, itself taken as zero.
func zonefsHeader() string {
	return "SFOZ" + le32(^crc32.ChecksumIEEE([]byte("SFOZ"+zeros(4092))))
}

// befsFields are a superblock with blocks of 1 KiB, and an empty root folder in block 2.
func befsFields() fields {
	return fields{
		544:  le32(0x42465331) + le32(0x42494745) + le32(1024) + le32(10),
		576:  le32(1024) + le32(0xdd121031),
		624:  le32(0x15b6830e) + le32(0) + "\x02\x00\x01\x00",
		2048: le32(0x3bbe0ad9),
	}
}

func TestWhatBlkidNames(t *testing.T) {
	for _, c := range builtImages {
		t.Run(c.blkidType, func(t *testing.T) {
			image := sparseFile(t, filepath.Join(t.TempDir(), "image"), builtBytes)
			for offset, value := range c.fields {
				_, err := image.WriteAt([]byte(value), (offset+builtBytes)%builtBytes)
				require.NoError(t, err)
			}
			assert.Equal(t, []string{c.name}, namesOn(t, strict{image}, builtBytes))

			named, err := exec.Command(program(t, "blkid"), "-p", "-o", "value", "-s", "TYPE", "-s", "PTTYPE", image.Name()).CombinedOutput()
			require.NoError(t, err, "blkid names nothing: %s", named)
			assert.Equal(t, c.blkidType, strings.TrimSpace(string(named)))
		})
	}
}
