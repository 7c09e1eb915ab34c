package realhw

import (
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/sim/check"
)

// criticalWarnings has the meaning of each bit of Health.CriticalWarning.
var criticalWarnings = [8]string{
	"spare capacity is below its threshold",
	"the temperature is past a threshold",
	"reliability is degraded",
	"the media is read-only",
	"the backup of its volatile memory has failed",
	"its persistent memory region is read-only or unreliable",
	"its personality is indeterminate",
	"reserved bit 7 is set",
}

func warningsInWords(bits uint8) string {
	var set []string
	for bit, meaning := range criticalWarnings {
		if bits>>bit&1 != 0 {
			set = append(set, meaning)
		}
	}
	return strings.Join(set, "; ")
}

// judgeHealth blames the drive for what got worse during the run. What was wrong before it is only shown.
func (b *bench) judgeHealth() {
	if b.drive.After == nil {
		return // the drive is gone, which the run has reported
	}
	before, after := b.firstHealth, b.drive.After.Health
	if before == nil || after == nil {
		b.report.doubt("the health log could not be read, so a new critical warning or media error would have gone unnoticed")
		return
	}
	var changes []string
	if raised := after.CriticalWarning &^ before.CriticalWarning; raised != 0 {
		changes = append(changes, "the drive raised a critical warning: "+warningsInWords(raised))
	}
	if after.MediaErrors > before.MediaErrors {
		changes = append(changes, fmt.Sprintf("the drive's count of media errors rose from %d to %d", before.MediaErrors, after.MediaErrors))
	}
	if len(changes) > 0 {
		b.report.violate(Violation{Check: CheckHealth, Blame: check.BlameDevice, Message: strings.Join(changes, "; and ")})
	}
}
