package nvme

import "encoding/binary"

// Page returns the address of the page that a lies in.
func (a IOVA) Page() IOVA { return a &^ (PageBytes - 1) }

// OffsetBytes returns how far into its page a lies.
func (a IOVA) OffsetBytes() int { return int(a & (PageBytes - 1)) }

// PagesTouched counts the pages of a transfer that starts offsetBytes into its first.
func PagesTouched(offsetBytes, lengthBytes int) int {
	return (offsetBytes + lengthBytes + PageBytes - 1) / PageBytes
}

// AppendPRP appends one entry to a PRP list.
func AppendPRP(list []byte, a IOVA) []byte { return binary.LittleEndian.AppendUint64(list, uint64(a)) }

// PRPAt decodes entry i of a PRP list.
func PRPAt(list []byte, i int) IOVA { return IOVA(binary.LittleEndian.Uint64(list[i*PRPBytes:])) }
