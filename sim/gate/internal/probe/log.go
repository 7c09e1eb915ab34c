package probe

import "encoding/binary"

const (
	logPages = 4
	// LogBytes is how much more memory the instrumented module has than the real one.
	LogBytes = logPages << pageShift

	// The log begins with the bytes of records that it holds, the host's request for a weight, and the weight.
	usedAt, askedAt, weightAt, recordsAt = 0, 4, 8, 16
	// A record is a site and two values.
	recordBytes  = 24
	maxUsedBytes = (LogBytes - recordsAt) / recordBytes * recordBytes
)

var le = binary.LittleEndian

// Record is one comparison.
type Record struct {
	Site int
	A, B uint64
}

// Drain appends the records in an instance's memory, and empties its log. Those past the first 10,922 are lost.
// The driver can reach the log with a stray store, so nothing in it is taken on trust.
func (m *Module) Drain(records []Record, memory []byte) []Record {
	log := memory[len(memory)-LogBytes:]
	used := log[recordsAt:][:min(le.Uint32(log[usedAt:]), maxUsedBytes)]
	for ; len(used) >= recordBytes; used = used[recordBytes:] {
		if site := le.Uint32(used); site < uint32(len(m.Sites)) {
			records = append(records, Record{int(site), le.Uint64(used[8:]), le.Uint64(used[16:])})
		}
	}
	le.PutUint32(log[usedAt:], 0)
	return records
}

// AskWeight has an instance ignore its next event, and collect its garbage instead. The module must be one that Weighs.
func AskWeight(memory []byte) { le.PutUint32(memory[len(memory)-LogBytes+askedAt:], 1) }

// Weight returns how many bytes of the heap were live at the last collection.
func Weight(memory []byte) int64 { return int64(le.Uint64(memory[len(memory)-LogBytes+weightAt:])) }
