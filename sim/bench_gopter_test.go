package sim

import (
	"testing"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/commands"
	"github.com/leanovate/gopter/gen"
	"github.com/stretchr/testify/assert"
)

// This is the baseline of BenchmarkAgainstGopter: a state-machine test of a map from block to value,
// written as gopter's own examples are. It moves no bytes, and has no device, driver or concurrency.

type store interface {
	read(block int) int
	write(block, value int)
}

type bareMap map[int]int

func (m bareMap) read(block int) int     { return m[block] }
func (m bareMap) write(block, value int) { m[block] = value }

// countingStore is the system under test.
type countingStore struct {
	store
	commands *uint64
}

// mapModel is changed in place, which is the fastest way that gopter allows.
type mapModel map[int]int

type readCommand struct{ block int }

func (c readCommand) Run(system commands.SystemUnderTest) commands.Result {
	*system.(countingStore).commands++
	return system.(countingStore).read(c.block)
}

func (readCommand) NextState(state commands.State) commands.State { return state }
func (readCommand) PreCondition(commands.State) bool              { return true }
func (readCommand) String() string                                { return "read" }

func (c readCommand) PostCondition(state commands.State, result commands.Result) *gopter.PropResult {
	return gopter.NewPropResult(result == state.(mapModel)[c.block], "")
}

type writeCommand struct{ block, value int }

func (c writeCommand) Run(system commands.SystemUnderTest) commands.Result {
	*system.(countingStore).commands++
	system.(countingStore).write(c.block, c.value)
	return nil
}

func (c writeCommand) NextState(state commands.State) commands.State {
	state.(mapModel)[c.block] = c.value
	return state
}

func (writeCommand) PreCondition(commands.State) bool { return true }
func (writeCommand) String() string                   { return "write" }

func (writeCommand) PostCondition(commands.State, commands.Result) *gopter.PropResult {
	return &gopter.PropResult{Status: gopter.PropTrue}
}

// checkMap runs gopter with its default parameters, and counts the commands that ran.
func checkMap(newStore func() store) (result *gopter.TestResult, ran uint64) {
	block := gen.IntRange(0, 1023)
	command := gen.OneGenOf(
		block.Map(func(block int) commands.Command { return readCommand{block} }),
		gopter.CombineGens(block, gen.Int()).Map(func(drawn []any) commands.Command {
			return writeCommand{drawn[0].(int), drawn[1].(int)}
		}),
	)
	result = commands.Prop(&commands.ProtoCommands{
		NewSystemUnderTestFunc: func(commands.State) commands.SystemUnderTest { return countingStore{newStore(), &ran} },
		InitialStateGen: func(*gopter.GenParameters) *gopter.GenResult {
			return gopter.NewGenResult(mapModel{}, gopter.NoShrinker)
		},
		GenCommandFunc: func(commands.State) gopter.Gen { return command },
	}).Check(gopter.DefaultTestParametersWithSeed(1))
	return result, ran
}

type forgetfulMap struct{ bareMap }

func (forgetfulMap) write(int, int) {}

func TestTheGopterBaselineIsARealTest(t *testing.T) {
	result, ran := checkMap(func() store { return bareMap{} })
	assert.True(t, result.Passed())
	assert.Greater(t, ran, uint64(4000))

	result, _ = checkMap(func() store { return forgetfulMap{} })
	assert.Equal(t, gopter.TestFailed, result.Status)
}
