package nvme

import "fmt"

// Status is a completion's status code type (bits 10:8) and status code (bits 7:0).
type Status uint16

// StatusSuccess is the only status that means success.
const StatusSuccess Status = 0

// Generic statuses.
const (
	StatusInvalidOpcode    Status = 0x001
	StatusInvalidField     Status = 0x002
	StatusIDConflict       Status = 0x003
	StatusTransferError    Status = 0x004
	StatusPowerLoss        Status = 0x005
	StatusInternal         Status = 0x006
	StatusAborted          Status = 0x007
	StatusQueueDeleted     Status = 0x008
	StatusInvalidNamespace Status = 0x00b
	StatusSequenceError    Status = 0x00c
	StatusPRPOffset        Status = 0x013
	StatusWriteProtected   Status = 0x020
	StatusInterrupted      Status = 0x021
	StatusLBARange         Status = 0x080
	StatusCapacityExceeded Status = 0x081
	StatusNotReady         Status = 0x082
)

// Statuses that belong to particular commands.
const (
	StatusInvalidCQ        Status = 0x100
	StatusInvalidQueueID   Status = 0x101
	StatusInvalidQueueSize Status = 0x102
	StatusInvalidLogPage   Status = 0x109
	StatusInvalidDeletion  Status = 0x10c
	StatusSizeLimit        Status = 0x183
)

// Media and data integrity statuses.
const (
	StatusWriteFault      Status = 0x280
	StatusUnrecoveredRead Status = 0x281
	StatusGuardCheck      Status = 0x282
	StatusApplicationTag  Status = 0x283
	StatusReferenceTag    Status = 0x284
	StatusMiscompare      Status = 0x285
	StatusAccessDenied    Status = 0x286
	StatusDeallocated     Status = 0x287
)

var statusNames = map[Status]string{
	StatusSuccess:          "success",
	StatusInvalidOpcode:    "invalid-opcode",
	StatusInvalidField:     "invalid-field",
	StatusIDConflict:       "id-conflict",
	StatusTransferError:    "transfer-error",
	StatusPowerLoss:        "power-loss",
	StatusInternal:         "internal-error",
	StatusAborted:          "aborted",
	StatusQueueDeleted:     "queue-deleted",
	StatusInvalidNamespace: "invalid-namespace",
	StatusSequenceError:    "sequence-error",
	StatusPRPOffset:        "prp-offset",
	StatusWriteProtected:   "write-protected",
	StatusInterrupted:      "interrupted",
	StatusLBARange:         "lba-out-of-range",
	StatusCapacityExceeded: "capacity-exceeded",
	StatusNotReady:         "not-ready",
	StatusInvalidCQ:        "invalid-completion-queue",
	StatusInvalidQueueID:   "invalid-queue-id",
	StatusInvalidQueueSize: "invalid-queue-size",
	StatusInvalidLogPage:   "invalid-log-page",
	StatusInvalidDeletion:  "invalid-queue-deletion",
	StatusSizeLimit:        "size-limit",
	StatusWriteFault:       "write-fault",
	StatusUnrecoveredRead:  "unrecovered-read",
	StatusGuardCheck:       "guard-check",
	StatusApplicationTag:   "application-tag",
	StatusReferenceTag:     "reference-tag",
	StatusMiscompare:       "miscompare",
	StatusAccessDenied:     "access-denied",
	StatusDeallocated:      "deallocated-block",
}

// String returns the status's name, or its number if it has none here.
func (s Status) String() string {
	if name, known := statusNames[s]; known {
		return name
	}
	return fmt.Sprintf("status-0x%03x", uint16(s))
}
