package function

// The bits of each capability's control word, which follows its id and the link to the next.
const (
	msiEnabled, msi64Bits      = 1 << 0, 1 << 7
	msixMasked, msixEnabled    = 1 << 14, 1 << 15
	msiID, msixID, controlWord = 0x05, 0x11, 2
)

// In its BAR, the MSI-X table is followed by the pending bits.
const pendingAt, vectorsBARBytes = 0x800, 0x1000

// entry is one of the MSI-X table: the two halves of an address, the data, and the mask bit.
type entry [4]uint32

type vectors struct {
	table   []entry
	pending uint64
}

// Message is the write to memory that is an interrupt.
type Message struct {
	Address uint64
	Data    uint32
}

func (f *Function) addMSI() {
	f.config[msiAt], f.config[msiAt+controlWord], f.writable[msiAt+controlWord] = msiID, msi64Bits, msiEnabled
	le.PutUint64(f.writable[msiAt+4:], ^uint64(3))
	le.PutUint16(f.writable[msiAt+12:], 0xffff)
}

func (f *Function) addMSIX(count int) {
	const barIndex = (vectorsBAR - registersBAR) / 4
	f.config[msiAt+1], f.config[msixAt] = msixAt, msixID
	le.PutUint16(f.config[msixAt+controlWord:], uint16(count-1))
	le.PutUint16(f.writable[msixAt+controlWord:], msixMasked|msixEnabled)
	le.PutUint32(f.config[msixAt+4:], barIndex)
	le.PutUint32(f.config[msixAt+8:], pendingAt|barIndex)
	le.PutUint32(f.writable[vectorsBAR:], ^uint32(vectorsBARBytes-1))
	for range count {
		f.table = append(f.table, entry{3: 1})
	}
}

func (v *vectors) vectorBytes() uint32 {
	if len(v.table) == 0 {
		return 0
	}
	return vectorsBARBytes
}

func (v *vectors) readVectors(offset uint32) uint32 {
	switch {
	case int(offset/16) < len(v.table):
		return v.table[offset/16][offset/4%4]
	case offset&^4 == pendingAt:
		return uint32(v.pending >> (8 * (offset & 4)))
	}
	return 0
}

func (v *vectors) writeVectors(offset, value uint32) {
	if int(offset/16) < len(v.table) {
		v.table[offset/16][offset/4%4] = value
	}
}

func (f *Function) control(capability int) uint16 {
	return le.Uint16(f.config[capability+controlWord:])
}

// Mode names the kind of interrupts that the guest has turned on, or is "".
func (f *Function) Mode() string {
	switch {
	case f.control(msixAt)&msixEnabled != 0:
		return "MSI-X"
	case f.control(msiAt)&msiEnabled != 0:
		return "MSI"
	}
	return ""
}

// Raise makes a vector pending, if interrupts are on.
func (f *Function) Raise(vector uint16) {
	if f.Mode() != "" {
		f.pending |= 1 << vector
	}
}

// TakeMessage returns the interrupt of a pending vector that is not masked. MSI has one message for all.
func (f *Function) TakeMessage() (Message, bool) {
	switch {
	case f.Mode() == "" || !f.MastersBus():
		f.pending = 0
	case f.control(msixAt)&msixEnabled == 0 && f.pending != 0:
		f.pending = 0
		return Message{le.Uint64(f.config[msiAt+4:]), uint32(le.Uint16(f.config[msiAt+12:]))}, true
	case f.control(msixAt)&msixMasked == 0:
		for vector, e := range f.table {
			if f.pending>>vector&1 != 0 && e[3]&1 == 0 {
				f.pending &^= 1 << vector
				return Message{uint64(e[1])<<32 | uint64(e[0]), e[2]}, true
			}
		}
	}
	return Message{}, false
}
