package probe

// Site is a place where the driver compares two values.
type Site struct {
	Function string
	Relation Relation
	// Narrow says that the values have 32 bits, and Float that they are the bits of a float64.
	Narrow, Float bool
	// Follows says that no branch lies between the last site and this one, as when a compiler has merged conditions.
	Follows bool
	// IsOwn says that it is in the driver's own code, and no check that Go's compiler added. IsBranch says that this code branches on it.
	IsOwn, IsBranch bool
	// Cases has, for a Table, the way that each index leads. The last is for all greater indexes.
	Cases []uint8
}

// Relation is what a site asks of its values. It may go on with the answer or with its opposite.
type Relation uint8

const (
	Equal Relation = iota
	// Below takes the values as unsigned, and Less as signed. Above and Greater have them the other way round.
	Below
	Above
	Less
	Greater
	// Table looks the first value up in the site's Cases.
	Table
)

// maxWays is how many of a table's ways are told apart.
const maxWays = 64

// Way returns the way that the driver goes with these values.
func (s *Site) Way(a, b uint64) uint8 {
	holds := false
	if s.Float {
		a, b = ordered(a), ordered(b)
	}
	switch s.Relation {
	case Equal:
		holds = a == b
	case Below:
		holds = a < b
	case Above:
		holds = a > b
	case Less:
		holds = int64(a) < int64(b)
	case Greater:
		holds = int64(a) > int64(b)
	case Table:
		return s.Cases[min(a, uint64(len(s.Cases)-1))]
	}
	if holds {
		return 1
	}
	return 0
}

// ordered maps the bits of floats to signed numbers in the same order.
func ordered(bits uint64) uint64 { return bits ^ uint64(int64(bits)>>63)>>1 }

// Ways counts the ways that the driver can go.
func (s *Site) Ways() int {
	ways := 2
	for _, way := range s.Cases {
		ways = max(ways, int(way)+1)
	}
	return ways
}

// comparison describes an instruction that compares.
type comparison struct {
	operand  byte
	relation Relation
	// widen makes an i64 of an operand.
	widen []byte
}

func comparisonOf(op byte) comparison {
	integers := [...]Relation{Equal, Equal, Less, Below, Greater, Above, Greater, Above, Less, Below}
	floats := [...]Relation{Equal, Equal, Less, Greater, Greater, Less}
	switch {
	case op == opBrTable:
		return comparison{typeI32, Table, []byte{opI64FromI32}}
	case op >= opF64Eq:
		return comparison{typeF64, floats[op-opF64Eq], []byte{opF64Bits}}
	case op >= opF32Eq:
		return comparison{typeF32, floats[op-opF32Eq], []byte{opF64FromF32, opF64Bits}}
	case op >= opI64Eq:
		return comparison{typeI64, integers[op-opI64Eq], nil}
	}
	c := comparison{typeI32, integers[op-opI32Eq], []byte{opI64FromI32}}
	if c.relation == Less || c.relation == Greater {
		c.widen = []byte{opI64FromSigned}
	}
	return c
}

// casesOf numbers a table's distinct labels.
func casesOf(labels []int) (cases []uint8) {
	ways := map[int]uint8{}
	for _, label := range labels {
		if _, known := ways[label]; !known {
			ways[label] = uint8(min(len(ways), maxWays-1))
		}
		cases = append(cases, ways[label])
	}
	return cases
}
