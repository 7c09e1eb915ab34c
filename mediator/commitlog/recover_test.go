package commitlog

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// requireTorn requires that data recovers to the first n records of history,
// and that the rest can then be appended as if nothing had happened.
func requireTorn(t *testing.T, data []byte, n int) {
	t.Helper()
	whole, ends := written(t, history())
	storage := diskWith(data)
	log := New(storage, SyncNever)
	inDoubt, err := log.Recover()
	require.NoError(t, err, "%d bytes", len(data))
	require.Equal(t, inDoubtAfter(n), inDoubt)
	require.Equal(t, whole[:ends[n]], storage.data)
	require.Equal(t, ends[n], storage.syncedBytes)
	for _, record := range history()[n:] {
		require.NoError(t, log.Append(&record))
	}
	require.Equal(t, whole, storage.data)
}

func TestCutAtEveryByte(t *testing.T) {
	data, ends := written(t, history())
	random := rand.NewChaCha8([32]byte{1})
	for size := range len(data) + 1 {
		cut, n := data[:size], wholeRecords(ends, size)
		requireTorn(t, cut, n)

		summary := verified(t, cut)
		require.EqualValues(t, n, summary.Records)
		require.EqualValues(t, size, summary.Bytes+summary.TornBytes)
		if size < headerBytes {
			requireTorn(t, slices.Concat(cut, make([]byte, headerBytes-size)), 0)
			continue
		}
		require.EqualValues(t, ends[n], summary.Bytes)

		garbage := make([]byte, 600)
		requireTorn(t, slices.Concat(cut, garbage), n)
		random.Read(garbage)
		garbage[0] &^= 2 // A flag here could complete the record.
		requireTorn(t, slices.Concat(cut, garbage), n)
	}
}

func TestLongTornTails(t *testing.T) {
	data, _ := written(t, history())
	for _, fill := range []byte{0, 0xff, flag, escape} {
		tail := slices.Concat([]byte{flag}, bytes.Repeat([]byte{fill}, 5*maxFrameBytes))
		requireTorn(t, slices.Concat(data, tail), len(history()))
	}
}

func TestFlipOfEveryByte(t *testing.T) {
	data, ends := written(t, history())
	last := len(history()) - 1
	for at, was := range data {
		for _, now := range []byte{was ^ 0x01, was ^ 0x20, was ^ 0xff, 0, flag, escape} {
			if now == was {
				continue
			}
			flipped := bytes.Clone(data)
			flipped[at] = now
			switch n := wholeRecords(ends, at); {
			case at < len(magic):
				require.ErrorIs(t, requireRefused(t, flipped), ErrNotLog)
			case at < headerBytes:
				requireDamage(t, flipped, 0, "header")
			case n < last:
				requireDamage(t, flipped, ends[n], "an intact record follows")
			default:
				requireTorn(t, flipped, last)
			}
		}
	}
}

func TestBytesLostOrGainedInsideAreDamage(t *testing.T) {
	data, ends := written(t, history())
	for at := ends[0]; at < ends[len(ends)-3]; at++ {
		var damage *DamageError
		require.ErrorAs(t, requireRefused(t, slices.Concat(data[:at], data[at+1:])), &damage)
		require.ErrorAs(t, requireRefused(t, slices.Concat(data[:at], make([]byte, 1), data[at:])), &damage)
	}
	hole := make([]byte, 5*maxFrameBytes)
	requireDamage(t, slices.Concat(data[:ends[3]], hole, data[ends[9]:]), ends[3], "record 4 is corrupt")
}

func TestSideBytesCannotPoseAsRecords(t *testing.T) {
	whole, ends := written(t, history())
	// The side bytes are the very frames that could come next.
	data, _ := written(t, append(history()[:4], Record{Kind: Intent, Side: whole[ends[4]:]}))
	for at := ends[4] + 1; at < len(data); at++ {
		requireTorn(t, data[:at], 4)
		frontLost := bytes.Clone(data)
		clear(frontLost[ends[4]:at])
		requireTorn(t, frontLost, 4)
	}
}

func TestEditsBreakTheChain(t *testing.T) {
	data, ends := written(t, history())
	frame := func(sequence int) []byte { return data[ends[sequence-1]:ends[sequence]] }
	for i := 1; i < len(history()); i++ {
		before := data[:ends[i-1]]
		removed := slices.Concat(before, data[ends[i]:])
		requireDamage(t, removed, len(before), "stands where")
		swapped := slices.Concat(before, frame(i+1), frame(i), data[ends[i+1]:])
		requireDamage(t, swapped, len(before), "stands where")
		repeated := slices.Concat(data, frame(i))
		requireDamage(t, repeated, len(data), "stands where")

		edited := history()[i-1]
		edited.Request++
		body := appendBody(nil, &edited)
		links := chain{head: verified(t, before).Head}
		newChecksum := slices.Concat(before, frameWithHash(body, verified(t, data[:ends[i]]).Head), data[ends[i]:])
		requireDamage(t, newChecksum, len(before), "breaks the hash chain")
		newHash := slices.Concat(before, frameWithHash(body, links.next(body)))
		requireDamage(t, slices.Concat(newHash, data[ends[i]:]), len(newHash), "breaks the hash chain")
	}
}

func TestOnlyTheHeadShowsRecordsCutFromTheEnd(t *testing.T) {
	data, ends := written(t, history())
	for _, end := range ends[:len(ends)-1] {
		require.NotEqual(t, verified(t, data).Head, verified(t, data[:end]).Head)
	}
}

func TestWellChainedNonsenseIsDamage(t *testing.T) {
	body := func(record Record) []byte { return appendBody(nil, &record) }
	intent := body(Record{Kind: Intent, Sequence: 1})
	for _, c := range []struct {
		reason string
		bodies [][]byte
	}{
		{"malformed", [][]byte{body(Record{Kind: 9, Sequence: 1})}},
		{"malformed", [][]byte{intent[:len(intent)-1]}},
		{"malformed", [][]byte{append(body(Record{Kind: Start, Sequence: 1}), 0)}},
		{"malformed", [][]byte{intent, append(body(Record{Kind: Outcome, Sequence: 2, Intent: 1}), 0)}},
		{"malformed", [][]byte{intent, append(body(Record{Kind: Dropped, Sequence: 2, Intent: 1}), 0)}},
		{"side bytes", [][]byte{slices.Concat(intent, make([]byte, MaxSideBytes+1))}},
		{"intent 7, which is not open", [][]byte{intent, body(Record{Kind: Outcome, Sequence: 2, Intent: 7})}},
		{"intent 1, which is not open", [][]byte{
			intent, body(Record{Kind: Start, Sequence: 2}), body(Record{Kind: Dropped, Sequence: 3, Intent: 1}),
		}},
	} {
		requireDamage(t, chainedLog(c.bodies...), len(chainedLog(c.bodies[:len(c.bodies)-1]...)), c.reason)
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for _, data := range [][]byte{
		[]byte("\n"), []byte("doorbell"), []byte("a text file, longer than any header\n"), make([]byte, headerBytes+1),
	} {
		require.ErrorIs(t, requireRefused(t, data), ErrNotLog)
	}
	err := requireRefused(t, appendChecksum(binary.LittleEndian.AppendUint32([]byte(magic), 3)))
	require.ErrorIs(t, err, ErrVersion)
	require.ErrorContains(t, err, "version 3")
}

// FuzzRecover holds that any bytes are either refused untouched, or recovered
// to exactly what Append writes for the records that a Reader finds in them.
func FuzzRecover(f *testing.F) {
	data, ends := written(f, history())
	f.Add(data)
	f.Add(data[:7])
	f.Add(data[:ends[3]-9])
	f.Add(slices.Concat(data[:ends[2]], data[ends[3]:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Mutation alone never gets past a checksum, so try the input as a body too.
		for _, data := range [][]byte{data, chainedLog(data)} {
			if _, err := Verify(bytes.NewReader(data)); err != nil {
				require.Equal(t, err, requireRefused(t, data))
				continue
			}
			want, _ := written(t, readAll(t, bytes.NewReader(data)))
			storage := diskWith(data)
			recovered(t, storage, SyncAlways)
			require.Equal(t, want, storage.data)
		}
	})
}
