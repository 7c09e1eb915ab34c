package sim

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

func plainTape(requests int) []byte {
	return bytes.Repeat([]byte{plainByte}, headerBytes+requests*recordBytes)
}

// someTape is anything from nearly plain to noise.
func someTape(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	tape, odds := plainTape(12)[:random.IntN(headerBytes+12*recordBytes)], 1+random.IntN(3)
	for i := range tape {
		if random.IntN(odds) == 0 {
			tape[i] = byte(random.Uint32())
		}
	}
	return tape
}

func planOf(tape []byte) (plan tapePlan) {
	plan.read(tape, &Options{Spec: spec.NVMe()})
	return plan
}

func TestEveryTapePassesAndReplaysAsAScenario(t *testing.T) {
	t.Parallel()
	var taped, replayed Simulator
	for seed := range uint64(600) {
		tape := someTape(seed)
		want, err := taped.RunTape(tape, Options{})
		require.NoError(t, err)
		require.Equal(t, Pass, want.Verdict, "tape %d: %v %v", seed, want.Violations, want.Inconclusive)
		if seed%3 != 0 {
			continue
		}
		transcript, err := taped.TapeScenario(tape, Options{})
		require.NoError(t, err)
		script, err := scenario.Parse("transcript", []byte(transcript.String()))
		require.NoError(t, err, "tape %d", seed)
		got, err := replayed.Run(script, Options{})
		require.NoError(t, err)
		require.Empty(t, got.Inconclusive, "tape %d", seed)
		require.Equal(t, want.Digest, got.Digest, "tape %d", seed)
	}
}

// differences names the parts in which two planned requests differ.
func differences(a, b plannedRequest) (parts []string) {
	for name, same := range map[string]bool{
		"submit": a.submit == b.submit, "move": a.moves[0] == b.moves[0], "second move": a.moves[1] == b.moves[1],
		"fault": a.fault == b.fault, "round": a.faultRound == b.faultRound, "completion": a.completion == b.completion,
		"upset": a.upset == b.upset,
	} {
		if !same {
			parts = append(parts, name)
		}
	}
	for kind := range turnKinds {
		if a.delays[kind] != b.delays[kind] {
			parts = append(parts, "delay")
		}
	}
	return parts
}

func TestOneByteOfARecordChangesOneThingAboutOneRequest(t *testing.T) {
	matters := map[int]bool{}
	for seed := range uint64(40) {
		tape := someTape(seed)
		before := planOf(tape)
		for at := headerBytes; at < len(tape); at++ {
			changed := slices.Clone(tape)
			changed[at] += byte(1 + seed*7)
			after, index := planOf(changed), (at-headerBytes)/recordBytes

			parts := differences(before.requests[index], after.requests[index])
			require.LessOrEqual(t, len(parts), 1, "byte %d changes %v", at, parts)
			if len(parts) == 1 {
				matters[(at-headerBytes)%recordBytes] = true
			}
			after.requests[index] = before.requests[index]
			require.True(t, slices.Equal(before.requests, after.requests) && reflect.DeepEqual(before.setting, after.setting), "byte %d", at)
		}
	}
	assert.Len(t, matters, recordBytes, "every byte of a record decides something")
}

func TestTheHeaderMovesNoDecisionOfARecord(t *testing.T) {
	for seed := range uint64(40) {
		tape := append(someTape(seed), plainTape(1)...)
		before := planOf(tape)
		for at := range headerBytes {
			changed := slices.Clone(tape)
			changed[at]++
			for i, got := range planOf(changed).requests {
				// A range is stated in terms of the geometry, and a driver is one of those that there are.
				want := before.requests[i]
				got.submit.LBA, got.submit.Blocks, got.upset.Driver = want.submit.LBA, want.submit.Blocks, want.upset.Driver
				require.Empty(t, differences(want, got), "byte %d, request %d", at, i+1)
			}
		}
	}
}

func TestALongerTapeIsALongerRun(t *testing.T) {
	tape := bytes.Repeat(someTape(1), 100)
	whole := planOf(tape).requests
	require.Len(t, whole, maxTapeRequests)
	for requests := minTapeRequests; requests < maxTapeRequests; requests++ {
		assert.Equal(t, whole[:requests], planOf(tape[:headerBytes+requests*recordBytes]).requests)
	}
	assert.Equal(t, planOf(nil), planOf(plainTape(minTapeRequests)))
}

// Every move is planned by one byte. These strike only with the help of a second or third.
var movesThatNeedMore = []string{
	"inherit-token", "token-from-past-life", "reissue-instead-of-flush", "never-flush", "untrusted-fua",
	"wrong-chain", "needless-chain", "second-list-unfilled", "wrong-block-size", "discard-length-32-bits",
}

func TestTroubleIsOneByteFromThePlainTape(t *testing.T) {
	t.Parallel()
	var simulator Simulator
	var sum Coverage
	planned := map[string]bool{}
	for request := range minTapeRequests {
		for field, count := range map[int]int{recMove: len(allMoves), recFault: 8, recUpset: len(tapeUpsets)} {
			for d := 1; d <= count; d++ {
				tape := plainTape(minTapeRequests)
				tape[headerBytes+request*recordBytes+field] += byte(d)
				result, err := simulator.RunTape(tape, Options{})
				require.NoError(t, err)
				require.Equal(t, Pass, result.Verdict, "%q: %v %v", tape, result.Violations, result.Inconclusive)
				sum.Add(result.Coverage)
				planned[simulator.player.plan.requests[request].moves[0].Name] = true
			}
		}
	}
	var idle []string
	for _, move := range sum.Moves() {
		assert.True(t, planned[move.Move.String()], move.Move.String())
		if move.Strikes == 0 {
			idle = append(idle, move.Move.String())
		}
	}
	assert.ElementsMatch(t, movesThatNeedMore, idle)
	for _, count := range sum.Faults() {
		assert.NotZero(t, count.Times, count.Name)
	}
}

func BenchmarkTape(b *testing.B) {
	for name, tapes := range map[string]uint64{"plain": 0, "mixed": 256} {
		all := [][]byte{nil}
		for seed := range tapes {
			all = append(all, someTape(seed))
		}
		b.Run(name, func(b *testing.B) {
			var simulator Simulator
			for i := 0; b.Loop(); i++ {
				if _, err := simulator.RunTape(all[i%len(all)], Options{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
