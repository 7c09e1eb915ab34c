package trace

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDigestChangesWithEveryByteOfATextAndItsLength(t *testing.T) {
	seen := map[uint64]string{}
	for length := range 40 {
		texts := []string{strings.Repeat("\x00", length)}
		for i := range length {
			texts = append(texts, texts[0][:i]+"x"+texts[0][i+1:])
		}
		for _, text := range texts {
			digest := (&Trace{Entries: []Entry{{Event: &Strike{Move: text}}}}).Digest()
			other, taken := seen[digest]
			require.False(t, taken, "%q has the digest of %q", text, other)
			seen[digest] = text
		}
	}
}

func TestAStreamedLogIsDigestedAndPrintedLikeAStoredOne(t *testing.T) {
	stored := &LogStored{Records: []Record{{Kind: StartRecord, Sequence: 1}, {Kind: IntentRecord, Sequence: 2, Side: []byte{1}}}}
	streamed := StreamedLog(stored.Len(), stored.All())
	var d Digester
	d.Record(Entry{Event: streamed})
	require.Equal(t, traceOf(stored).Digest(), d.Sum())
	require.Equal(t, traceOf(stored).Lines([]int{0}), traceOf(streamed).Lines([]int{0}))
}
