package signature

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// program also looks in /sbin, which is not on an ordinary user's path.
func program(t *testing.T, name string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return testenv.NeedProgram(t, "/sbin/"+name)
}

// sparseFile returns a file of zeros that takes no room.
func sparseFile(t *testing.T, path string, sizeBytes int64) *os.File {
	t.Helper()
	file, err := os.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	require.NoError(t, file.Truncate(sizeBytes))
	return file
}

// toolImages are made by a command, in a folder that has a blank "image" of sizeMiB and
// three sectors, so that nothing at its end is aligned. The other files are in toolInputs.
var toolImages = []struct {
	name    string
	sizeMiB int64
	command string
}{
	{"GPT, GPT backup, MBR or boot sector", 8, "parted -s image mklabel gpt"},
	{"MBR or boot sector", 8, "parted -s image mklabel msdos"},
	{"BSD disklabel", 8, "parted -s image mklabel bsd"},
	{"Sun disklabel", 32, "parted -s image mklabel sun"},
	{"SGI disklabel", 32, "parted -s image mklabel dvh"},
	{"Apple partition map", 8, "parted -s image mklabel mac"},
	{"Atari partition table", 32, "parted -s image mklabel atari mkpart primary ext2 1 8"},

	{"ext2/3/4", 1, "mke2fs image"},
	{"ext2/3/4", 16, "mke2fs -F -t ext4 -b 65536 image"},
	{"ext2/3/4", 8, "mke2fs -O journal_dev image"},
	{"XFS", 300, "mkfs.xfs -s size=4096 image"},
	{"XFS log", 64, "mkfs.xfs -l logdev=image -d file,name=other,size=300m"},
	{"btrfs", 120, "mkfs.btrfs image"},
	{"f2fs", 64, "mkfs.f2fs image"},
	{"JFS", 16, "mkfs.jfs -q image"},
	{"JFS log", 8, "mkfs.jfs -q -J journal_dev image"},
	{"NILFS2", 8, "mkfs.nilfs2 -B 16 image"},
	{"NILFS2", 8, "mkfs.nilfs2 -B 64 -b 1024 image"},
	{"ReiserFS", 40, "mkreiserfs -q -f image"},
	{"ReiserFS", 40, "mkreiserfs -q -f --format 3.5 image"},
	{"ReiserFS", 8, "mkreiserfs -q -f --journal-size 513 image"},
	{"Reiser4", 8, "mkfs.reiser4 -y -f image"},
	{"UBIFS", 0, "mkfs.ubifs -r tree -m 512 -e 128KiB -c 100 -o image"},
	{"UBI", 0, "ubinize -p 128KiB -m 512 -o image ubi.ini"},
	{"Minix", 1, "mkfs.minix -1 -n 14 image"},
	{"Minix", 1, "mkfs.minix -1 -n 30 image"},
	{"Minix", 1, "mkfs.minix -2 -n 14 image"},
	{"Minix", 64, "mkfs.minix -2 -n 30 -i 65535 image"},
	{"Minix", 1, "mkfs.minix -3 image"},
	{"GFS or GFS2", 40, "mkfs.gfs2 -O -p lock_nolock -J 8 image"},
	{"OCFS2", 20, "mkfs.ocfs2 -F -M local -b 512 -J size=4M --fs-feature-level=max-compat image"},
	{"OCFS2", 20, "mkfs.ocfs2 -F -M local -b 1024 image"},
	{"OCFS2", 20, "mkfs.ocfs2 -F -M local -b 2048 image"},
	{"OCFS2", 20, "mkfs.ocfs2 -F -M local -b 4096 image"},
	{"EROFS", 0, "mkfs.erofs image tree"},
	{"SquashFS", 0, "mksquashfs tree image -noappend"},
	{"cramfs", 0, "mkfs.cramfs -N little tree image"},
	{"cramfs", 0, "mkfs.cramfs -N big tree image"},
	{"romfs", 0, "genromfs -d tree -f image"},
	{"ISO 9660", 0, "genisoimage -o image tree"},
	{"ISO 9660, UDF", 0, "genisoimage -udf -o image tree"},
	{"UDF", 4, "mkudffs -b 512 -r 1.02 image"},
	{"UDF", 4, "mkudffs -b 4096 image"},
	{"MBR or boot sector, NTFS", 4, "mkntfs -F -Q -s 4096 image"},
	{"MBR or boot sector, exFAT", 8, "mkfs.exfat image"},
	{"MBR or boot sector, FAT", 1, "mkfs.fat -F 12 image"},
	{"MBR or boot sector, FAT", 300, "mkfs.fat -F 32 -S 4096 -s 1 image"},
	{"APFS", 512, "mkapfs image"},
	{"HFS", 4, "hformat image"},
	{"UFS", 0, "makefs -t ffs -s 1m -B le -o version=1 image tree"},
	{"UFS", 0, "makefs -t ffs -s 1m -B be -o version=1 image tree"},
	{"UFS", 0, "makefs -t ffs -s 1m -B le -o version=2 image tree"},
	{"UFS", 0, "makefs -t ffs -s 1m -B be -o version=2 image tree"},
	{"SCO BFS", 1, "mkfs.bfs image"},

	{"DRBD", 200, "drbdmeta --force - v07 image internal create-md"},
	{"DRBD", 4, "drbdmeta --force - v07 image flex-internal create-md"},
	{"DRBD", 4, "drbdmeta --force - v08 image internal create-md"},
	{"DRBD", 4, "drbdmeta --force - v09 image internal create-md 1"},
	{"DRBD", 4, "drbdmeta --force - v09 image flex-external create-md 1"},

	{"swap", 1, "mkswap image"},
	{"swap", 1, "mkswap -p 65536 image"},
	{"bcache", 8, "make-bcache -B image"},
	{"bcache", 80, "make-bcache -C image"},
	{"dm-verity", 1, "veritysetup format --data-blocks 1 tree/page image"},
	{"dm-thin metadata", 4, "thin_restore -i thin.xml -o image"},
	{"dm-cache metadata", 4, "cache_restore -i cache.xml -o image"},
	{"dm-era metadata", 4, "era_restore -i era.xml -o image"},
	{"LUKS", 4, "cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 image tree/page"},
	{"LUKS", 4, "cryptsetup luksFormat -q --disable-locks --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --offset 2048 image tree/page"},
	{"qcow image", 0, "qemu-img create -f qcow2 image 1M"},
	{"VMDK image", 0, "qemu-img create -f vmdk image 1M"},
	{"VHDX image", 0, "qemu-img create -f vhdx image 1M"},
}

var toolInputs = map[string]string{
	"tree/page": strings.Repeat("x", 4096),
	"ubi.ini":   "[v]\nmode=ubi\nvol_id=0\nvol_name=v\nvol_type=static\nimage=tree/page\n",
	"thin.xml":  `<superblock uuid="" time="0" transaction="0" data_block_size="128" nr_data_blocks="1"></superblock>`,
	"cache.xml": `<superblock uuid="" block_size="128" nr_cache_blocks="1" policy="smq" hint_width="4"><mappings></mappings></superblock>`,
	"era.xml":   `<superblock uuid="" block_size="128" nr_blocks="1" current_era="1"><era_array></era_array></superblock>`,
}

// makeImage runs a command of toolImages, and returns the image and its size.
func makeImage(t *testing.T, sizeMiB int64, command string) (*os.File, int64) {
	t.Helper()
	words, folder := strings.Fields(command), t.TempDir()
	tool, path := exec.Command(program(t, words[0]), words[1:]...), filepath.Join(folder, "image")
	require.NoError(t, os.Mkdir(filepath.Join(folder, "tree"), 0o700))
	for name, content := range toolInputs {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	sparseFile(t, path, sizeMiB<<20+3*512)
	// hformat leaves a file in the home folder.
	tool.Dir, tool.Env = folder, append(os.Environ(), "HOME="+folder)
	output, err := tool.CombinedOutput()
	require.NoError(t, err, "%s", output)

	// Some tools replace the file, or choose a size that is not whole sectors.
	image, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { image.Close() })
	info, err := image.Stat()
	require.NoError(t, err)
	sizeBytes := (info.Size() + 511) &^ 511
	require.NoError(t, image.Truncate(sizeBytes))
	return image, sizeBytes
}

func TestWhatRealToolsMake(t *testing.T) {
	for _, c := range toolImages {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			image, sizeBytes := makeImage(t, c.sizeMiB, c.command)
			assert.Equal(t, c.name, strings.Join(namesOn(t, strict{image}, sizeBytes), ", "), c.command)
		})
	}
}

func TestASecondHeaderIsEnough(t *testing.T) {
	for name, command := range map[string]string{
		"NILFS2": "mkfs.nilfs2 -B 16 image",
		"LUKS": "cryptsetup luksFormat -q --disable-locks --pbkdf pbkdf2 --pbkdf-force-iterations 1000 " +
			"--luks2-metadata-size 4m --luks2-keyslots-size 1m image tree/page",
	} {
		t.Run(name, func(t *testing.T) {
			image, sizeBytes := makeImage(t, 20, command)
			_, err := image.WriteAt(make([]byte, 1<<20), 0)
			require.NoError(t, err)
			assert.Equal(t, []string{name}, namesOn(t, strict{image}, sizeBytes))
		})
	}
}
