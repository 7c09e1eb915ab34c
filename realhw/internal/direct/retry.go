package direct

import (
	"errors"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

const (
	// maxRetries is how often Linux retries a command that fails with DNR clear.
	maxRetries = 5
	retryPause = 100 * time.Millisecond
	// recoveryTime is how long a namespace may stay not ready, beyond the time that the controller
	// states for its own start. After a power cut a drive may first have to rebuild its tables.
	recoveryTime = 2 * time.Minute
)

// isNotReady reports whether the drive only asks for the command to be sent again later.
func (e *StatusError) isNotReady() bool {
	return !e.DoNotRetry && (e.Status == nvme.StatusNotReady || e.Status == nvme.StatusInterrupted)
}

// run sends a command again for as long as the drive says that this may help. Each
// failure still counts against the drive, unless the drive was only not ready.
func (d *Disk) run(command nvme.Command) error {
	var waited time.Duration
	for retries := 0; ; d.clock.Sleep(retryPause) {
		err := d.runOnce(command)
		failure, failed := errors.AsType[*StatusError](err)
		switch {
		case !failed || failure.DoNotRetry:
			return err
		case failure.isNotReady():
			d.fence.ExcuseLastFailure()
			if waited += retryPause; waited > buswatch.ReadyTimeout(d.fence)+recoveryTime || d.ctx.Err() != nil {
				return err
			}
		case retries == maxRetries:
			return err
		default:
			retries++
		}
	}
}
