package realhw

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

// Logs are the drive's health log and error log at one moment.
type Logs struct {
	// Health is nil, or Errors incomplete, if Unread says why.
	Health *Health      `json:"health"`
	Errors []ErrorEntry `json:"errors"`
	Unread string       `json:"unread,omitempty"`
}

// Health is from the SMART / Health Information log. Its 128-bit counters are cut to 64.
type Health struct {
	CriticalWarning   uint8  `json:"critical_warning"`
	TemperatureKelvin uint16 `json:"temperature_kelvin"`
	SparePercent      uint8  `json:"spare_percent"`
	UsedPercent       uint8  `json:"used_percent"`
	// A data unit is 512,000 bytes.
	DataUnitsRead    uint64 `json:"data_units_read"`
	DataUnitsWritten uint64 `json:"data_units_written"`
	PowerCycles      uint64 `json:"power_cycles"`
	PowerOnHours     uint64 `json:"power_on_hours"`
	UnsafeShutdowns  uint64 `json:"unsafe_shutdowns"`
	MediaErrors      uint64 `json:"media_errors"`
	ErrorEntries     uint64 `json:"error_entries"`
}

// ErrorEntry is from the Error Information log.
type ErrorEntry struct {
	Count     uint64         `json:"count"`
	Queue     uint16         `json:"queue"`
	CommandID nvme.CommandID `json:"command_id"`
	Status    nvme.Status    `json:"status"`
	LBA       nvme.LBA       `json:"lba"`
	Namespace nvme.Namespace `json:"namespace"`
}

// logsOf leaves out the entries of the error log that are not in use.
func logsOf(read drive.Logs) *Logs {
	logs := &Logs{Health: (*Health)(read.Health), Errors: []ErrorEntry{}}
	le := binary.LittleEndian
	for entry := range slices.Chunk(read.Errors, drive.ErrorEntryBytes) {
		if count := le.Uint64(entry); count != 0 {
			logs.Errors = append(logs.Errors, ErrorEntry{
				Count: count, Queue: le.Uint16(entry[8:]), CommandID: nvme.CommandID(le.Uint16(entry[10:])),
				Status: nvme.Status(le.Uint16(entry[12:]) >> 1 & 0x7ff), LBA: nvme.LBA(le.Uint64(entry[16:])), Namespace: nvme.Namespace(le.Uint32(entry[24:])),
			})
		}
	}
	if read.Err != nil {
		logs.Unread = read.Err.Error()
	}
	return logs
}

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

// checkHealth blames the drive for what got worse during the run. What was wrong before it is only shown.
func (t *tester) checkHealth() {
	if t.driveReport.After == nil {
		return // the drive is gone, which the run has reported
	}
	before, after := t.firstHealth, t.driveReport.After.Health
	if before == nil || after == nil {
		t.report.addInconclusive("the health log could not be read, so a new critical warning or media error would have gone unnoticed")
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
		t.blameDrive(CheckHealth, "%s", strings.Join(changes, "; and "))
	}
}
