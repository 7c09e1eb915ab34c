package drive

import (
	"encoding/binary"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
)

// Logs are the drive's health log and error log at one moment.
type Logs struct {
	// Health is nil, or Errors is empty, if Err says that it could not be read.
	Health *Health
	Errors []ErrorEntry
	Err    error
}

// Health has the fields of realhw.Health, which documents them.
type Health struct {
	CriticalWarning                                            uint8
	TemperatureKelvin                                          uint16
	SparePercent, UsedPercent                                  uint8
	DataUnitsRead, DataUnitsWritten, PowerCycles, PowerOnHours uint64
	UnsafeShutdowns, MediaErrors, ErrorEntries                 uint64
}

// ErrorEntry has the fields of realhw.ErrorEntry.
type ErrorEntry struct {
	Count     uint64
	Queue     uint16
	CommandID nvme.CommandID
	Status    nvme.Status
	LBA       nvme.LBA
	Namespace nvme.Namespace
}

const (
	errorLog, errorEntryBytes = 0x01, 64
	healthLog, healthBytes    = 0x02, 512
	// elpeByte, in Identify Controller, is the number of error log entries less one.
	elpeByte = 262
)

var le = binary.LittleEndian

// ReadLogs reads as much of both logs as the drive will give.
func ReadLogs(disk *direct.Disk) (logs Logs) {
	if logs.Health, logs.Err = ReadHealth(disk); logs.Err == nil {
		logs.Errors, logs.Err = readErrorLog(disk)
	}
	return logs
}

// ReadHealth reads the SMART / Health Information log.
func ReadHealth(disk *direct.Disk) (*Health, error) {
	log, err := readLogPage(disk, healthLog, healthBytes)
	if err != nil {
		return nil, err
	}
	counter := func(offset int) uint64 { return le.Uint64(log[offset:]) }
	return &Health{
		CriticalWarning: log[0], TemperatureKelvin: le.Uint16(log[1:]), SparePercent: log[3], UsedPercent: log[5],
		DataUnitsRead: counter(32), DataUnitsWritten: counter(48), PowerCycles: counter(112), PowerOnHours: counter(128),
		UnsafeShutdowns: counter(144), MediaErrors: counter(160), ErrorEntries: counter(176),
	}, nil
}

// readErrorLog returns the entries that are in use, among those that fit in one page.
func readErrorLog(disk *direct.Disk) (entries []ErrorEntry, err error) {
	controller, err := direct.Query(disk.Adapter, nvme.AdminIdentify, 0, nvme.CNSController)
	if err != nil {
		return nil, err
	}
	log, err := readLogPage(disk, errorLog, min((int(controller[elpeByte])+1)*errorEntryBytes, nvme.IdentifyBytes))
	if err != nil {
		return nil, err
	}
	for entry := range slices.Chunk(log, errorEntryBytes) {
		if count := le.Uint64(entry); count != 0 {
			entries = append(entries, ErrorEntry{
				Count: count, Queue: le.Uint16(entry[8:]), CommandID: nvme.CommandID(le.Uint16(entry[10:])),
				Status: nvme.Status(le.Uint16(entry[12:]) >> 1 & 0x7ff), LBA: nvme.LBA(le.Uint64(entry[16:])), Namespace: nvme.Namespace(le.Uint32(entry[24:])),
			})
		}
	}
	return entries, nil
}

func readLogPage(disk *direct.Disk, id uint32, lengthBytes int) ([]byte, error) {
	reply, err := direct.Query(disk.Adapter, nvme.AdminGetLogPage, nvme.AllNamespaces, id|uint32(lengthBytes/4-1)<<16)
	return reply[:lengthBytes], err
}
