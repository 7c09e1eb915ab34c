package hostile

import (
	"slices"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

const (
	// An error strikes one command in so many. It strikes a flush or a FUA write more often, since only the last few before a cut can show a bad retry.
	errorOdds, promiseErrorOdds = 40, 6
	// stubbornRetries is more than Linux makes.
	stubbornRetries = 8
	// maxRemembered bounds the failures of a driver that retries nothing.
	maxRemembered = 256
)

// failures is what decides the next error. It starts afresh with each boot.
type failures struct {
	// failed has the commands whose retry after an [Error] is yet to come. It succeeds, so that no driver runs out of retries.
	failed       []retry
	failsFlushes bool
	// stubborn is a command that fails so many more times.
	stubborn      retry
	stubbornTimes int
}

type retry struct {
	opcode nvme.Opcode
	lba    nvme.LBA
}

// FailFlushes gives every flush a [FinalError], until the next cut.
func (d *Device) FailFlushes() { d.failsFlushes = true }

func (d *Device) addError(how *model.Execution, command *nvme.Command) {
	opcode, mediaError := command.Opcode(), nvme.StatusWriteFault
	if opcode == nvme.OpRead {
		mediaError = nvme.StatusUnrecoveredRead
	}
	movesData, odds := opcode == nvme.OpRead || opcode == nvme.OpWrite, errorOdds
	if opcode == nvme.OpFlush || opcode == nvme.OpWrite && command.FUA() {
		odds = promiseErrorOdds
	}
	this := retry{opcode, command.LBA()}
	switch i := slices.Index(d.failed, this); {
	case opcode == nvme.OpFlush && d.failsFlushes:
		how.Status, how.DoNotRetry, how.Pattern = mediaError, true, 0
		d.Struck[FinalError]++
	case this == d.stubborn && d.stubbornTimes > 0:
		how.Status, d.stubbornTimes = mediaError, d.stubbornTimes-1
	case i >= 0:
		d.failed = slices.Delete(d.failed, i, i+1)
	case isExpendable(command):
	case d.has(Error) && d.source.OneIn(odds):
		how.Status = choice.Pick(&d.source, mediaError, mediaError, nvme.StatusInternal, nvme.StatusNotReady, nvme.StatusInterrupted)
		how.Pattern, d.failed = d.pattern(), append(d.failed[max(0, len(d.failed)-maxRemembered):], this)
		d.Struck[Error]++
	case d.has(FinalError) && movesData && command.LBA() >= d.config.FinalErrorsFrom && d.source.OneIn(errorOdds):
		// One in four allows retries, and outlasts them.
		how.Status, how.DoNotRetry, how.Pattern = mediaError, !d.source.OneIn(4), d.pattern()
		if !how.DoNotRetry {
			d.stubborn, d.stubbornTimes = this, stubbornRetries
		}
		d.Struck[FinalError]++
	}
}
