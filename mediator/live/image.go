package live

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/doorbell/doorbell/device/image"
	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/lognote"
	"github.com/doorbell/doorbell/internal/words"
)

// imageNote says which image a log is about. It has no size, since an image may be grown between two servers.
type imageNote struct {
	Version int `json:"version"`
	// Path is absolute, has no links, and is made printable, since JSON cannot hold every byte.
	Path       string `json:"path"`
	BlockBytes int    `json:"block_bytes"`
}

func (c *Config) imageNote() imageNote {
	return imageNote{lognote.Version, words.Printable(atomicfile.Target(c.Image)), cmp.Or(c.BlockBytes, 512)}
}

// checkImageNote refuses the log of other storage, whose changes in doubt would be reported once, and of
// the wrong blocks. It also keeps --size from making an empty image where the clients' data should be.
func (c *Config) checkImageNote() (isFirstUse bool, err error) {
	earlier, err := lognote.Read[imageNote](c.LogDir, lognote.Image)
	if earlier == nil {
		return true, err
	}
	now, notePath := c.imageNote(), lognote.Image.Path(c.LogDir)
	switch _, err := os.Stat(c.Image); {
	case earlier.Path != now.Path:
		return false, fmt.Errorf("the log in %s is of the image %s, and this is %s; give a new folder with --log, or remove %s if the image was moved",
			c.LogDir, earlier.Path, now.Path, notePath)
	case errors.Is(err, fs.ErrNotExist):
		return false, fmt.Errorf("the log in %s is of the image %s, which is gone; if its disk is not mounted, mount it; to begin with an empty image, give a new folder with --log",
			c.LogDir, now.Path)
	case earlier.BlockBytes != now.BlockBytes:
		return false, fmt.Errorf("the log in %s counts blocks of %d bytes, not %d; give --block-bytes %[2]d, or a new folder with --log", c.LogDir, earlier.BlockBytes, now.BlockBytes)
	}
	return false, nil
}

func (s *Server) openImage(isFirstUse bool) (*image.Device, error) {
	c := &s.config
	file, err := image.Open(c.Image, image.Config{
		SizeBytes: c.SizeBytes, BlockBytes: c.BlockBytes,
		OnError: func(err error) { s.troubles.note(slog.LevelError, "the image failed", err) },
	})
	if err != nil || !isFirstUse {
		return file, err
	}
	// This is no refusal, since a raw image may hold anything.
	if format := formatOf(c.Image); format != "" {
		s.log.Warn("the image does not look raw, and is served byte for byte", "format", format)
	}
	if err := lognote.Write(c.LogDir, lognote.Image, c.imageNote()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

var imageFormats = []struct{ magic, name string }{
	{"QFI\xfb", "qcow2"}, {"QED\x00", "qed"}, {"KDMV", "vmdk"}, {"vhdxfile", "vhdx"}, {"conectix", "vhd"}, {"<<< ", "vdi"},
}

// formatOf returns "" for a file that starts as no known format does, or that cannot be read.
func formatOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start := make([]byte, 8)
	count, _ := file.Read(start)
	for _, format := range imageFormats {
		if strings.HasPrefix(string(start[:count]), format.magic) {
			return format.name
		}
	}
	return ""
}
