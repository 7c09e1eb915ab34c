package register

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type content struct {
	stamp Stamp
	plain Plain
}

// exhaustive tries every order and every outcome, with no windows and no pruning.
func exhaustive(held content, ops []Op) bool {
	for i, op := range ops {
		if slices.ContainsFunc(ops, func(other Op) bool { return other.Return < op.Call }) {
			continue
		}
		next := []content{{op.Stamp, op.Plain}}
		if op.Kind == Read && next[0] != held {
			continue
		}
		if op.Kind == Maybe {
			next = []content{held}
			for _, c := range []content{{op.Stamp, 0}, {0, op.Plain & Zeros}, {0, op.Plain & Ones}, {0, op.Plain & Unknown}} {
				if c != (content{}) {
					next = append(next, c)
				}
			}
		}
		rest := slices.Delete(slices.Clone(ops), i, i+1)
		if slices.ContainsFunc(next, func(c content) bool { return exhaustive(c, rest) }) {
			return true
		}
	}
	return len(ops) == 0
}

func randomHistory(random *rand.Rand) []Op {
	var ops []Op
	written := []content{{plain: Zeros}, {plain: Zeros}}
	for i := range 2 + random.IntN(6) {
		op := Op{Kind: Kind(random.IntN(4) % 3), Call: 2 * i, Return: 2*(i+random.IntN(3)*random.IntN(3)) + 1}
		if op.Kind != Read {
			if op.Plain = Zeros; random.IntN(3) > 0 {
				op.Stamp, op.Plain = Stamp(i+1), 0
			}
			written = append(written, content{op.Stamp, op.Plain})
		}
		if op.Kind == Maybe {
			op.Plain |= Unknown
			written = append(written, content{plain: Unknown})
		}
		ops = append(ops, op)
	}
	for i := range ops {
		if c := written[random.IntN(len(written))]; ops[i].Kind == Read {
			ops[i].Stamp, ops[i].Plain = c.stamp, c.plain
		}
	}
	return ops
}

func TestCheckAgreesWithExhaustiveSearch(t *testing.T) {
	const histories = 20000
	random := rand.New(rand.NewPCG(1, 2))
	checker := Checker{Budget: 1 << 30}
	legal := 0
	for range histories {
		ops, initial := randomHistory(random), Zeros|Unknown*Plain(random.IntN(2))
		want := exhaustive(content{plain: Zeros}, ops) || initial != Zeros && exhaustive(content{plain: Unknown}, ops)
		var history Register
		history.Reset(initial)
		for i := range ops {
			history.Add(&ops[i])
		}
		verdict, culprit := checker.Check(&history, nil)
		if want {
			legal++
			require.Equal(t, Linearizable, verdict, "%+v", ops)
		} else {
			require.Equal(t, Illegal, verdict, "%+v", ops)
			require.Equal(t, Read, ops[culprit/2].Kind)
		}
	}
	assert.InDelta(t, histories/2, legal, histories/4, "both verdicts are well covered")
}

// A read of any earlier write is refused with forgetting exactly when it is without.
func TestForgettingKeepsTheVerdictOfABlockThatIsNeverIdle(t *testing.T) {
	random, checker := rand.New(rand.NewPCG(1, 2)), Checker{Budget: 1 << 30}
	illegal := 0
	for range 200 {
		var whole, short Register
		whole.Reset(Zeros)
		short.Reset(Zeros)
		verdict, held, stale := Linearizable, Op{Plain: Zeros}, 20+random.IntN(100)
		for i := range 120 {
			// Operation i takes effect at 10*i, and overlaps its neighbours.
			op := Op{Kind: Write, Call: 10 * i, Return: 10*i + 15 + 10*random.IntN(3), Stamp: Stamp(i + 1)}
			if i == stale {
				op.Kind, op.Stamp = Read, Stamp(i-random.IntN(1+random.IntN(i)))
			} else if random.IntN(2) == 0 {
				op.Kind, op.Stamp, op.Plain = Read, held.Stamp, held.Plain
			} else {
				held = op
			}
			whole.Add(&op)
			if short.Add(&op); verdict == Linearizable && (i%7 == 0 || i == 119) {
				verdict, _ = checker.Check(&short, nil)
				short.Forget(nil, []int{0})
				require.Less(t, len(short.ops)+len(short.forgotten), 3*Kept)
			}
		}
		want, _ := checker.Check(&whole, nil)
		require.Equal(t, want, verdict)
		illegal += int(want)
	}
	assert.InDelta(t, 100, illegal, 95, "both verdicts are covered")
}
