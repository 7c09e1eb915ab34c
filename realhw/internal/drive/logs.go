package drive

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
)

// Logs are the drive's health log and error log at one moment.
type Logs struct {
	// Health is nil, or Errors is empty, if Err says that it could not be read.
	Health *Health
	// Errors is the Error Information log, as the drive gave it.
	Errors []byte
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

// ErrorEntryBytes is the size of each entry of the error log.
const ErrorEntryBytes = 64

const (
	errorLog               = 0x01
	healthLog, healthBytes = 0x02, 512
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

// readErrorLog returns as many entries as fit in one page.
func readErrorLog(disk *direct.Disk) ([]byte, error) {
	controller, err := direct.Query(disk.Adapter, nvme.AdminIdentify, 0, nvme.CNSController)
	if err != nil {
		return nil, err
	}
	return readLogPage(disk, errorLog, min((int(controller[elpeByte])+1)*ErrorEntryBytes, nvme.IdentifyBytes))
}

func readLogPage(disk *direct.Disk, id uint32, lengthBytes int) ([]byte, error) {
	reply, err := direct.Query(disk.Adapter, nvme.AdminGetLogPage, nvme.AllNamespaces, id|uint32(lengthBytes/4-1)<<16)
	if err != nil {
		return nil, err
	}
	return reply[:lengthBytes], nil
}
