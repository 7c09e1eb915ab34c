package logformat

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/sim/internal/disk"
	"github.com/doorbell/doorbell/sim/trace"
)

// written returns a log of a start, two intents and one outcome. One intent is as long as any can be.
func written(t *testing.T) []byte {
	var file disk.File
	log := commitlog.New(&file, commitlog.SyncAlways)
	_, err := log.Recover()
	require.NoError(t, err)
	for _, record := range []commitlog.Record{
		{Kind: commitlog.Start},
		{Kind: commitlog.Intent, Request: 1 << 60, Side: bytes.Repeat([]byte{flag, escape}, maxSideBytes/2)},
		{Kind: commitlog.Intent, Request: flag},
		{Kind: commitlog.Outcome, Request: flag, Intent: 3, Status: 0x281},
	} {
		require.NoError(t, log.Append(&record))
	}
	return file.Bytes()
}

func read(log []byte) Summary {
	return new(Reader).Read(bytes.NewReader(log), func(*trace.Record) bool { return true })
}

func TestReadsWhatWasWritten(t *testing.T) {
	log := written(t)
	var records []trace.Record
	summary := new(Reader).Read(bytes.NewReader(log), func(r *trace.Record) bool {
		records = append(records, *r)
		return true
	})
	require.Equal(t, Summary{Records: 4, InDoubt: 1, SoundBytes: int64(len(log)), Head: summary.Head}, summary)
	require.Len(t, records[1].Side, maxSideBytes)
	require.Equal(t, trace.Record{Kind: trace.OutcomeRecord, Sequence: 4, Request: flag, Intent: 3, Status: 0x281}, records[3])
}

func TestBothReadersJudgeEveryDamageAlike(t *testing.T) {
	log, source := written(t), choice.Seed(1)
	cutShort := func(log []byte, pattern uint64) []byte { return log[:pattern%uint64(len(log))] }
	for _, c := range []struct {
		name           string
		spoil          Spoiler
		mayPassForTorn bool
	}{
		{"bit", FlipBit, true}, {"lost", LoseSector, true}, {"garbled", GarbleSector, true}, {"moved", MoveRecord, true}, {"cut", cutShort, true},
		{"edge", SpoilEdge, true},
		{"edited", EditRecord, false}, {"forged", ForgeRecord, false}, {"version", OtherVersion, false},
	} {
		for range 200 {
			spoiled := c.spoil(bytes.Clone(log), source.Uint64()>>source.Below(64))
			ours := read(spoiled)
			theirs, err := commitlog.Verify(bytes.NewReader(spoiled))
			require.Equal(t, err != nil, ours.Damage != "", "%s: %v; %q", c.name, err, ours.Damage)
			require.Equal(t, theirs.Records, ours.Records, c.name)
			require.True(t, err != nil || c.mayPassForTorn && ours.Records < 4 || bytes.Equal(spoiled, log), "%s went unnoticed", c.name)
		}
	}
}
