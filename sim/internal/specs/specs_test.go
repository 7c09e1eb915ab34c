package specs

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/spec"
)

// Campaigns show that a paraphrase means the same, since the checks hold it to the same rules from both sides.
func TestEveryRewordingIsInSomeParaphrase(t *testing.T) {
	var sources []string
	for i := range Paraphrases {
		require.True(t, MeansNVMe(Paraphrase(i)))
		sources = append(sources, Paraphrase(i).Source())
	}
	for _, phrases := range rewordings {
		require.Contains(t, spec.NVMe().Source(), phrases[0])
		for _, phrase := range phrases {
			firstLine, _, _ := strings.Cut(phrase, "\n    slot")
			require.True(t, slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, firstLine) }), phrase)
		}
	}
}

func TestNoOtherSpecificationPassesForNVMe(t *testing.T) {
	require.True(t, MeansNVMe(spec.NVMe()))
	require.False(t, MeansNVMe(compile(strings.Replace(Paraphrase(3).Source(), "deallocate = 1", "", 1))))
	for i := range uint64(len(OfCommand)) {
		require.False(t, MeansNVMe(OfCommand.Pick(i)) || MeansNVMe(OfOutcome.Pick(i)))
	}
}
