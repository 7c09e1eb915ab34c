package gate

import (
	"fmt"
	"math"
	"strings"
)

// Figure names one figure of [SpeedMeasures] as its bound does, without the min- or max-. Examples
// are "requests-per-second" and "read-p99-latency".
type Figure string

func (k *speedKind) figure() Figure { return Figure(k.bound[len("min-"):]) }

// kind leaves out the speedup, which is no figure of one driver.
func (f Figure) kind() *speedKind {
	for i := range speedKinds {
		if k := &speedKinds[i]; k.figure() == f && k.key != speedupKey {
			return k
		}
	}
	return nil
}

// Validate refuses a name that is no figure's. The other methods need a valid one.
func (f Figure) Validate() error {
	if f.kind() != nil {
		return nil
	}
	var known []string
	for _, k := range speedKinds {
		if k.key != speedupKey && (k.operation == "" || k.operation == allOperations) {
			known = append(known, string(k.figure()))
		}
	}
	return fmt.Errorf("%.40q is no figure of speed; there are %s, and the last two with an operation, as in read-p99-latency", f, strings.Join(known, ", "))
}

// Operation names the one operation whose latency it is, or is empty.
func (f Figure) Operation() string { return strings.TrimPrefix(f.kind().operation, allOperations) }

// Of returns the figure, or says why it was not measured.
func (f Figure) Of(m *SpeedMeasures) (float64, error) {
	value := f.kind().of(m, nil)
	if math.IsNaN(value) {
		return 0, fmt.Errorf("%s was not measured, since %s", f, f.kind().whyUnmeasured())
	}
	return value, nil
}

// Gain says how many times better one value is than another, whichever way is better. So that JSON
// can hold it, it stops at a million, which is also the gain of a cost that has fallen to zero.
func (f Figure) Gain(value, before float64) float64 {
	const most = 1e6
	if value == before {
		return 1
	} else if f.kind().moreIsBetter() {
		return min(value/before, most)
	}
	return min(before/value, most)
}

// Text writes a value with its unit, as reports do.
func (f Figure) Text(value float64) string { return f.kind().unit.text(value) }
