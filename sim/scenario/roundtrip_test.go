package scenario

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

// requireRoundTrip requires that what parses is valid, and means the same when it is printed.
func requireRoundTrip(t *testing.T, text string) (parsed bool) {
	s, err := Parse("", []byte(text))
	if err != nil {
		require.ErrorAs(t, err, new(*Error))
		return false
	}
	require.NoError(t, s.Validate())
	before, after := meaning(t, text), meaning(t, s.String())
	require.Equal(t, before.Steps, after.Steps)
	require.Equal(t, before.Drivers, after.Drivers)
	require.Equal(t, before.Recorded, after.Recorded)
	require.Equal(t, before.Messages, after.Messages)
	require.Equal(t, before.Violates, after.Violates)
	require.Equal(t, before.Device.Filled(), after.Device.Filled())
	require.Equal(t, before.Mediator.Filled(), after.Mediator.Filled())
	require.Equal(t, strings.ToValidUTF8(before.Spec, "\ufffd"), after.Spec)
	return true
}

func TestChangedSamplesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sample := strings.Fields(strings.ReplaceAll(texttest.ReadFile(t, "testdata/version1.scenario"), "\n", " ; "))
	parsed := 0
	for range 3000 {
		words := slices.Clone(sample)
		at := random.IntN(len(words))
		switch number := fmt.Sprint(random.Uint64() >> random.IntN(65)); random.IntN(3) {
		case 0:
			words[at] = ""
		case 1:
			words[at] += " " + sample[random.IntN(len(sample))]
		default:
			words[at] = strings.TrimRight(words[at], "0123456789") + number
		}
		if requireRoundTrip(t, strings.ReplaceAll(strings.Join(words, " "), ";", "\n")) {
			parsed++
		}
	}
	require.Greater(t, parsed, 300)
}

func FuzzParse(f *testing.F) {
	f.Add(texttest.ReadFile(f, "testdata/version1.scenario"))
	f.Add(texttest.ReadFile(f, "testdata/version1-recorded.scenario"))
	f.Add(opening + "flush r1\nexpect r1 short 0x1\n|\xff")
	f.Fuzz(func(t *testing.T, text string) { requireRoundTrip(t, text) })
}

func requireOnlyText(t *testing.T, comment, spec string) {
	s := Scenario{Comment: comment, Spec: spec, Steps: []Step{{Verb: Poll}}}
	again := meaning(t, s.String())
	require.Equal(t, s.Steps, again.Steps)
	require.Equal(t, strings.Fields(strings.ToValidUTF8(spec, "\ufffd")), strings.Fields(again.Spec))
}

func FuzzCommentAndSpecStayText(f *testing.F) {
	for _, text := range []string{
		"a\nsettle\rsettle\r\nsettle\u2028settle\u0085settle", "\xff\xfea\x00", "\x00", "\ufeff", "\x1a", "\n\n", "| #", opening,
		strings.Repeat("long ", MaxLineBytes),
	} {
		f.Add(text, text)
	}
	f.Fuzz(requireOnlyText)
}

func TestAHugeCommentIsCutToFit(t *testing.T) {
	requireOnlyText(t, strings.Repeat("é", MaxFileBytes/2), "")
}
