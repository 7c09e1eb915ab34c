package live

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// Config is one export. It needs LogDir, and one of Image and Bus.
type Config struct {
	// Image is the path of a raw image file. If there is none, SizeBytes makes one, unless the log has served it before.
	Image     string
	SizeBytes int64
	// BlockBytes is the image's block size. Zero means 512.
	BlockBytes int

	// Bus is a controller, which the caller closes. For a drive, realhw.ServeLive sets this group.
	Bus         device.Bus
	Namespace   nvme.Namespace
	DistrustFUA bool
	// First and Blocks are the part to export. Zero blocks means all from First on.
	First  nvme.LBA
	Blocks nvme.Blocks

	// LogDir is the folder of the commit log. The zero Log syncs every record.
	LogDir string
	Log    commitlog.FolderConfig
	// IncidentDir gets the scenarios of incidents. The default is the folder "incidents" in LogDir.
	IncidentDir string

	// Driver and Fallback are each a built-in driver's name, or the path of a wasm module, a
	// static executable or a Go package, which runs confined. The default is "reference".
	Driver, Fallback string
	// Patience is how long a driver may neglect a request, or take over one event. Zero means a second.
	Patience time.Duration
	// Spec defaults to the NVMe block specification.
	Spec *spec.Spec
	// SpecPath names the file that Spec came from, if any, for the command that repeats an incident.
	SpecPath string
	// Depth is the most commands in the device. Zero means 64.
	Depth int

	// Logger gets the server's events. With none, they are dropped. One that blocks holds up the start and the stop.
	Logger *slog.Logger
	// OnReady, if set, gets the server before its first client. An error ends [Run].
	OnReady func(*Server) error
}

// Validate reports what is wrong with the configuration, as far as that shows without opening anything.
// It lets Image and Bus both be missing.
func (c *Config) Validate() error {
	switch {
	case c.LogDir == "":
		return errors.New("a live server needs a folder for its commit log; give it with --log")
	case c.Image != "" && c.Bus != nil:
		return errors.New("a live server has an image or a drive, and not both")
	case c.Image == "" && (c.SizeBytes != 0 || c.BlockBytes != 0):
		return errors.New("--size and --block-bytes are for an image; for part of a drive give --first-lba and --blocks")
	case c.Depth < 0 || c.Depth > driver.MaxSlots:
		return fmt.Errorf("the depth is %d: want 1 to %d", c.Depth, driver.MaxSlots)
	}
	return cmp.Or(checkDriverExists(c.Driver), checkDriverExists(c.Fallback))
}

func (c *Config) incidentDir() string {
	return cmp.Or(c.IncidentDir, filepath.Join(c.LogDir, "incidents"))
}
