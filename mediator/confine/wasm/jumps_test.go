package wasm

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
)

// randomJumps is a function in Go's shape, which hashes the blocks that it passes through.
// Some have a step between the loop and its table, which no jump may then skip.
func randomJumps(random *rand.Rand) string {
	blocks := 1 + random.IntN(6)
	step := func(n int) string {
		return fmt.Sprintf(" (local.set $i (i32.add (i32.mul (local.get $i) (i32.const 31)) (i32.const %d))) ", n)
	}
	text := "(local $turns i32) loop "
	extra := random.IntN(3 * blocks)
	for block := range blocks {
		text += "block "
		if block == extra {
			text += step(99)
		}
	}
	text += "local.get 0 br_table"
	for range 1 + random.IntN(8) {
		text += fmt.Sprint(" ", random.IntN(blocks))
	}
	for block := range blocks {
		text += " end" + step(block+1) +
			"(if (i32.eq (local.tee $turns (i32.add (local.get $turns) (i32.const 1))) (i32.const 40)) (then (return (local.get $i))))" +
			fmt.Sprintf("(if (i32.and (local.get $i) (i32.const %d)) (then (local.set 0 (i32.const %d)) (br %d)))", random.IntN(16), random.IntN(10)-1, blocks-block) +
			strings.Repeat(" nop", random.IntN(2))
	}
	return text + " end (i32.add (local.get $i) (local.get 0))"
}

func TestRewritingKeepsWhatJumpsMean(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const functions = 200
	var declarations, calls string
	for i := range functions {
		declarations += fmt.Sprintf("(func $f%d (param i32) (result i32) (local $i i32) %s)\n", i, randomJumps(random))
		calls += fmt.Sprintf("(i32.mul (i32.const 33)) (i32.add (call $f%d (local.get $n)))\n", i)
	}
	module := assemble(t, guestText(declarations, "(i32.const 0)"+calls))
	p, original := open(t, module, Config{}), unconfined(t, t.Context(), module, wazero.NewModuleConfig())
	for entry := range 10 {
		want, err := original.ExportedFunction("body").Call(t.Context(), uint64(entry))
		require.NoError(t, err)
		got, failure := once(p, tick(entry))
		require.Nil(t, failure)
		require.EqualValues(t, uint32(want[0]), got.observed[0])
	}
}
