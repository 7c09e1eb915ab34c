package adversary

import "slices"

// digits reads several choices from one argument: each is the remainder of a division, and
// leaves the quotient for the next.
type digits uint64

func (d *digits) below(count int) int {
	digit := *d % digits(count)
	*d /= digits(count)
	return int(digit)
}

func oneOf[T any](d *digits, options ...T) T { return options[d.below(len(options))] }

// power chooses 2^0 to 2^63.
func (d *digits) power() uint64 { return 1 << d.below(64) }

// boundaries are the positions where an index outgrows a few bits or a list its page. In a PRP
// list, 511 and 1023 are where the chain pointers go.
var boundaries = [...]int{511, 512, 510, 513, 1023, 1024, 1022, 255, 256, 254, 127, 128, 63, 64, 31, 32}

// edge chooses a position from 0 to count-1, which must be at least 1: the last, the first, the last
// but one, the second, the middle, and then the boundaries that there are. Scenario files depend on that order.
func (d *digits) edge(count int) int {
	var room [5 + len(boundaries)]int
	edges := room[:0]
	add := func(positions ...int) {
		for _, at := range positions {
			if at >= 0 && at < count && !slices.Contains(edges, at) {
				edges = append(edges, at)
			}
		}
	}
	add(count-1, 0, count-2, 1, count/2)
	add(boundaries[:]...)
	return oneOf(d, edges...)
}

// twoEdges chooses different positions, of which there must be two.
func (d *digits) twoEdges(count int) (first, second int) {
	if first, second = d.edge(count), d.edge(count); first == second {
		second = (first + 1) % count
	}
	return first, second
}
