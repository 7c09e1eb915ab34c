package commitlog

import "fmt"

// SyncPolicy says which records are on stable storage when Append or Flush
// returns.
//
// Under every policy a record is with the operating system by then, so a kill
// of the process loses no appended record. They differ at a power cut, which
// may lose any record after the last one synced. If the storage keeps a later
// unsynced record and loses an earlier one, a File reports the gap as damage,
// and a Folder cuts the log there.
type SyncPolicy uint8

const (
	// SyncAlways syncs every record. A power cut loses no appended record.
	SyncAlways SyncPolicy = iota
	// SyncIntents syncs each Start and Intent. After a power cut every command
	// that reached the device is in the log, but the outcomes since the last
	// intent may be lost, so that an acknowledged command reads as in doubt.
	SyncIntents
	// SyncNever syncs no record. A power cut may lose all since Recover, so the
	// device may have run commands of which the log knows nothing.
	SyncNever
	// SyncWrites is SyncIntents, except that the intent of a read is not synced.
	// After a power cut every command that could have changed the media is in the log.
	SyncWrites
)

const readOpcode = 0x02

var policyNames = [...]string{SyncAlways: "always", SyncIntents: "intents", SyncNever: "never", SyncWrites: "writes"}

// String returns "always", "intents", "writes" or "never".
func (p SyncPolicy) String() string {
	if int(p) < len(policyNames) {
		return policyNames[p]
	}
	return fmt.Sprintf("SyncPolicy(%d)", uint8(p))
}

// ParseSyncPolicy is the inverse of String.
func ParseSyncPolicy(name string) (SyncPolicy, error) {
	for policy, known := range policyNames {
		if name == known {
			return SyncPolicy(policy), nil
		}
	}
	return 0, fmt.Errorf("unknown sync policy %q: want always, intents, writes or never", name)
}

// syncs errs on the safe side for a value that is no policy.
func (p SyncPolicy) syncs(record *Record) bool {
	switch p {
	case SyncNever:
		return false
	case SyncIntents:
		return record.Kind == Start || record.Kind == Intent
	case SyncWrites:
		return record.Kind == Start || record.Kind == Intent && record.Command[0] != readOpcode
	default:
		return true
	}
}
