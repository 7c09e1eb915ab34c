package realhw

import (
	"encoding/binary"
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
)

// Logs is what the drive says of itself at one moment.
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

const (
	errorLog, errorEntryBytes = 0x01, 64
	healthLog, healthBytes    = 0x02, 512
	// elpeByte, in Identify Controller, is the 0's-based count of error log entries.
	elpeByte = 262
)

type page = [nvme.IdentifyBytes]byte

func readLogs(disk *direct.Disk) *Logs {
	logs := &Logs{Errors: []ErrorEntry{}}
	var (
		reply page
		err   error
	)
	if logs.Health, err = readHealth(disk); err == nil {
		err = admin(disk, nvme.AdminIdentify, 0, nvme.CNSController, &reply)
	}
	entries := min(int(reply[elpeByte])+1, len(reply)/errorEntryBytes)
	if err == nil {
		err = readLogPage(disk, errorLog, entries*errorEntryBytes, &reply)
	}
	if err != nil {
		logs.Unread = err.Error()
		return logs
	}
	for i := range entries {
		if entry := decodeErrorEntry(reply[i*errorEntryBytes:]); entry.Count != 0 {
			logs.Errors = append(logs.Errors, entry)
		}
	}
	return logs
}

func readHealth(disk *direct.Disk) (*Health, error) {
	var reply page
	if err := readLogPage(disk, healthLog, healthBytes, &reply); err != nil {
		return nil, err
	}
	return decodeHealth(&reply), nil
}

func readLogPage(disk *direct.Disk, id uint32, lengthBytes int, reply *page) error {
	return admin(disk, nvme.AdminGetLogPage, nvme.AllNamespaces, id|uint32(lengthBytes/4-1)<<16, reply)
}

func admin(disk *direct.Disk, opcode nvme.Opcode, namespace nvme.Namespace, dword10 uint32, reply *page) error {
	var command nvme.Command
	command.SetOpcode(opcode)
	command.SetNamespace(namespace)
	command.SetDword(10, dword10)
	completion, err := disk.Admin(command, reply)
	if err == nil && completion.Status() != nvme.StatusSuccess {
		err = fmt.Errorf("admin command %#02x for page %#02x: %v", uint8(opcode), uint8(dword10), completion.Status())
	}
	return err
}

func decodeHealth(log *page) *Health {
	counter := func(offset int) uint64 { return binary.LittleEndian.Uint64(log[offset:]) }
	return &Health{
		CriticalWarning: log[0], TemperatureKelvin: binary.LittleEndian.Uint16(log[1:]), SparePercent: log[3], UsedPercent: log[5],
		DataUnitsRead: counter(32), DataUnitsWritten: counter(48), PowerCycles: counter(112), PowerOnHours: counter(128),
		UnsafeShutdowns: counter(144), MediaErrors: counter(160), ErrorEntries: counter(176),
	}
}

func decodeErrorEntry(entry []byte) ErrorEntry {
	order := binary.LittleEndian
	return ErrorEntry{
		Count: order.Uint64(entry), Queue: order.Uint16(entry[8:]), CommandID: nvme.CommandID(order.Uint16(entry[10:])),
		Status: nvme.Status(order.Uint16(entry[12:]) >> 1 & 0x7ff), LBA: nvme.LBA(order.Uint64(entry[16:])), Namespace: nvme.Namespace(order.Uint32(entry[24:])),
	}
}
