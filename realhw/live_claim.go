package realhw

import (
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/lognote"
	"github.com/doorbell/doorbell/mediator/live"
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

// claim says which blocks a live server's log is about. It has no PCI address, which may change at a boot.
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
	return claim{lognote.Version, strings.TrimSpace(g.Serial), g.Namespace, g.BlockBytes, d.Window.First, d.Window.Blocks}
}

// writeBefore has the claim written once nothing else can refuse the start, and before any client can write.
func (c claim) writeBefore(onReady func(*live.Server) error, logDir string) func(*live.Server) error {
	return func(server *live.Server) error {
		err := lognote.Write(logDir, lognote.Drive, c)
		if err == nil && onReady != nil {
			err = onReady(server)
		}
		return err
	}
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
