package realhw

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/live"
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

const (
	claimFile    = "drive.json"
	claimVersion = 1
)

// claim says which blocks a live server's log is about. It is kept beside the log, since every
// block of the window is the clients'. It has no PCI address, which may change at a boot.
type claim struct {
	Version    int            `json:"version"`
	Serial     string         `json:"serial"`
	Namespace  nvme.Namespace `json:"namespace"`
	BlockBytes int            `json:"block_bytes"`
	First      nvme.LBA       `json:"first_lba"`
	Blocks     nvme.Blocks    `json:"blocks"`
}

func claimOf(d *drive.Drive) claim {
	g := &d.Geometry
	return claim{claimVersion, strings.TrimSpace(g.Serial), g.Namespace, g.BlockBytes, d.Window.First, d.Window.Blocks}
}

// readClaim returns nil for a folder that has none.
func readClaim(logDir string) (*claim, error) {
	path := filepath.Join(logDir, claimFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var c claim
	if err := json.Unmarshal(text, &c); err != nil {
		return nil, fmt.Errorf("%s should say which drive this log is of: %w", path, err)
	}
	if c.Version != claimVersion {
		return nil, fmt.Errorf("%s has version %d, and this Doorbell reads version %d", path, c.Version, claimVersion)
	}
	return &c, nil
}

// writeBefore has the claim written once nothing else can refuse the start, and before any client can write.
func (c claim) writeBefore(onReady func(*live.Server) error, logDir string) func(*live.Server) error {
	return func(server *live.Server) error {
		err := atomicfile.Write(filepath.Join(logDir, claimFile), func(w io.Writer) error { return words.WriteJSON(w, c) })
		if err == nil {
			err = syncFolder(logDir)
		}
		if err == nil && onReady != nil {
			err = onReady(server)
		}
		return err
	}
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// check refuses another drive or window. There the clients would find their data gone or shifted.
func (c claim) check(now claim, logDir string) error {
	if c == now {
		return nil
	}
	return fmt.Errorf("the log in %s is of %v, and this is %v; give the same drive and window as before, or a new folder with --log", logDir, c, now)
}

func (c claim) String() string {
	return fmt.Sprintf("%d blocks of %d bytes at LBA %d in namespace %d of the drive %q", c.Blocks, c.BlockBytes, c.First, c.Namespace, c.Serial)
}
