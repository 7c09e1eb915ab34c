package realhw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/internal/lognote"
	"github.com/doorbell/doorbell/mediator/live"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim/scenario"
)

// ServeLive is [live.Run] on a drive, behind the fence. The export is the whole window, nothing but
// the clients' data is written, and the target's CapBytes does not apply. Of the profile, which
// may be nil, only the quirks count.
//
// It makes the refusals of [Run]. The first use then notes the drive and the window in the log's
// folder. With that note, the drive may hold a file system, and no other drive or window is served.
func ServeLive(ctx context.Context, listener net.Listener, target Target, profile *scenario.Profile, config live.Config) (*live.Counters, error) {
	defer listener.Close()
	if config.Image != "" || config.Bus != nil {
		return nil, errors.New("a live server has an image or a drive, and not both")
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	earlier, err := lognote.Read[claim](config.LogDir, lognote.Drive)
	if err != nil {
		return nil, err
	}
	var (
		counters *live.Counters
		quirks   Suites
	)
	quirks.TakeQuirks(profile)
	target.Namespace, target.CapBytes, target.Overwrite = cmp.Or(target.Namespace, 1), 0, target.Overwrite || earlier != nil
	// For a server, the end of the context is no interruption.
	err = drive.Use(context.WithoutCancel(ctx), drive.Target(target), device.SystemClock(), quirks.hiddenCommands(), func(d *drive.Drive) (err error) {
		if earlier == nil {
			config.OnReady = claimOf(d).writeBefore(config.OnReady, config.LogDir)
		} else if err := earlier.check(claimOf(d), config.LogDir); err != nil {
			return err
		}
		d.AllowWindow()
		config.Bus, config.Namespace, config.First, config.Blocks = d.Fence, target.Namespace, d.Window.First, d.Window.Blocks
		config.DistrustFUA = config.DistrustFUA || quirks.DistrustFUA
		counters, err = live.Run(ctx, listener, config)
		if d.Meter.Refusals > 0 {
			err = errors.Join(err, fmt.Errorf("the mediator passed %d commands that the fence refused; the first: %w", d.Meter.Refusals, d.Meter.FirstRefusal))
		}
		return errors.Join(err, d.WithDisk(fence.Window{}, (*direct.Disk).Shutdown))
	})
	if errors.As(err, new(drive.UnavailableError)) {
		err = unavailable(err)
	}
	return counters, err
}
