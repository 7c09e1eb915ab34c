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
