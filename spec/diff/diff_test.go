package diff_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/spec"
	"github.com/doorbell/doorbell/spec/diff"
)

// edited returns the embedded specification with each pair of texts replaced.
func edited(t testing.TB, pairs ...string) *spec.Spec {
	t.Helper()
	source := spec.NVMe().Source()
	for pair := range slices.Chunk(pairs, 2) {
		require.Contains(t, source, pair[0])
		source = strings.ReplaceAll(source, pair[0], pair[1])
	}
	return compile(t, source)
}

func TestRelations(t *testing.T) {
	const piece = "len in 1 .. min(req.left, device.limit)"
	opposite := map[diff.Relation]diff.Relation{diff.Same: diff.Same, diff.Both: diff.Both, diff.Tightens: diff.Loosens, diff.Loosens: diff.Tightens}
	for _, c := range []struct {
		name  string
		want  diff.Relation
		pairs []string
	}{
		{"comments and layout", diff.Same, []string{"-- ", "-- note: ", "\n    ", "\r\n\t"}},
		{"names", diff.Same, []string{"EIO", "BROKEN", "(n)", "(count)", "op = WRITE\n", "op = 0x01\n"}},
		{"order of lines", diff.Same, []string{"    slot in queue.free\n", "", "    op = ", "    slot in queue.free\n    op = "}},
		{"order of terms", diff.Same, []string{"req.lba + req.progress", "req.progress + req.lba"}},
		{"algebra", diff.Same, []string{"req.lba + req.progress", "req.lba + req.len - req.left", "req.left > 0", "req.progress != req.len"}},
		{"a min as two lines", diff.Same, []string{piece, "len in 1 .. req.left len in {1, 2 .. device.limit}"}},
		{"De Morgan", diff.Same, []string{"not (req.all_fua and device.trusts_fua)", "(not req.all_fua or not device.trusts_fua)"}},
		{"a default spelt out", diff.Same, []string{"gaps = 0", "hints = 0 nsid = device.nsid"}},
		{"otherwise spelt out", diff.Same, []string{"ok when req.left = 0 -> req.done\n    ok otherwise", "ok when req.left = 0 -> req.done ok when req.left > 0"}},
		{"all that a field can hold", diff.Same, []string{"ranges in 1 .. 256", "ranges in 1 .. 1000"}},
		{"observe", diff.Same, []string{"observe queue.free\n", ""}},
		{"a lower limit", diff.Tightens, []string{"ranges in 1 .. 256", "ranges in 1 .. 255"}},
		{"no FUA", diff.Tightens, []string{"fua in 0 .. req.durable", "fua = 0"}},
		{"fewer errors", diff.Tightens, []string{"0x280 .. 0x287", "0x280 .. 0x286"}},
		{"arithmetic that can fail", diff.Tightens, []string{"req.lba + req.progress", "req.lba - 1 + req.progress + 1"}},
		{"one request in 2^64", diff.Loosens, []string{"gaps = 0", "gaps = 0 hints = 7 when req.lba = 0x123456789abcdef and hints = 7"}},
		{"any of the grant", diff.Loosens, []string{"dma = req.buf + req.progress", "dma in dma.grant[buf]"}},
		{"off by one", diff.Both, []string{"lba = req.lba + req.progress", "lba = req.lba + req.progress + 1"}},
		{"the start of the buffer", diff.Both, []string{"req.buf + req.progress", "req.buf"}},
		{"always FUA", diff.Both, []string{"fua in 0 .. req.durable", "fua = 1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			changed := edited(t, c.pairs...)
			forward, back := diff.Compare(spec.NVMe(), changed), diff.Compare(changed, spec.NVMe())
			assert.Equal(t, c.want, forward.Relation, forward.String())
			assert.Equal(t, opposite[c.want], back.Relation, back.String())
			assert.False(t, forward.Has(diff.Unknown), forward.String())
		})
	}
}

const flushOnly = "operation FLUSH() permit op = FLUSH %s outcome ok -> req.done\n"

func TestPermitsMayBeSplitAndReordered(t *testing.T) {
	const read = "operation READ(lba, len) permit op = READ outcome ok -> req.done\n"
	whole := compile(t, read+fmt.Sprintf(flushOnly, "hints in 0 .. 9"))
	split := compile(t, fmt.Sprintf(flushOnly, "hints in 5 .. 9")+"permit op = FLUSH hints in 0 .. 4 outcome ok -> req.done\n"+read)
	assert.Equal(t, diff.Same, diff.Compare(whole, split).Relation)

	ambiguous := compile(t, strings.Replace(split.Source(), "0 .. 4", "0 .. 5", 1))
	report := diff.Compare(whole, ambiguous)
	require.Len(t, report.Changes, 1)
	assert.Equal(t, "fail-stop", report.Changes[0].Witness.New)
	assert.Contains(t, report.Changes[0].Witness.Command, "hints = 5")
}

func TestRequestsThatOnlyOneTakes(t *testing.T) {
	const write = "operation WRITE(lba, len%s) permit op = WRITE %s outcome ok -> req.done\n"
	narrow := compile(t, fmt.Sprintf(write, "", "len = req.len"))
	wide := compile(t, fmt.Sprintf(write, ", durable", "len = req.left + req.progress")+fmt.Sprintf(flushOnly, ""))
	var messages []string
	for _, c := range diff.Compare(narrow, wide).Changes {
		messages = append(messages, fmt.Sprint(c.Direction, " ", c.Operation, " ", c.Message))
	}
	assert.Equal(t, []string{
		"loosens WRITE durable requests are now taken",
		"loosens WRITE requests larger than one command are now taken",
		"loosens FLUSH requests are now taken",
	}, messages)
	assert.Equal(t, diff.Tightens, diff.Compare(wide, narrow).Relation)
}

func TestAFractionIsNoWitness(t *testing.T) {
	// No number is both odd and even, but a fraction could be.
	const parity = "hints = any when tags + tags = metadata and lba + lba + 1 = metadata"
	const rest = " tags = any metadata = any lba = any"
	report := diff.Compare(compile(t, fmt.Sprintf(flushOnly, rest)), compile(t, fmt.Sprintf(flushOnly, parity+rest)))
	assert.Equal(t, diff.Unknown, report.Relation, report.String())
}

func TestRunningOutOfWorkIsSaid(t *testing.T) {
	testenv.NeedLong(t)
	var terms []string
	for i := range 28 {
		terms = append(terms, fmt.Sprintf("min(%s, %d)", []string{"tags", "lba", "metadata", "protection"}[i%4], 1<<i))
	}
	huge := compile(t, fmt.Sprintf(flushOnly, "hints = "+strings.Join(terms, " + ")))
	report := diff.Compare(compile(t, fmt.Sprintf(flushOnly, "")), huge)
	assert.Equal(t, diff.Unknown, report.Relation)
	assert.Contains(t, report.String(), "too many cases")
	assert.Equal(t, diff.Same, diff.Compare(huge, huge).Relation)
}

func TestJSON(t *testing.T) {
	data, err := json.Marshal(diff.Compare(compile(t, fmt.Sprintf(flushOnly, "")), compile(t, fmt.Sprintf(flushOnly, "hints in 0 .. 1"))))
	require.NoError(t, err)
	assert.JSONEq(t, `{"relation": "loosens", "changes": [{
		"direction": "loosens", "operation": "FLUSH", "field": "hints",
		"old": {"line": 1, "text": "FLUSH: hints = 0 (by default)"}, "new": {"line": 1, "text": "FLUSH: hints in 0 .. 1"},
		"message": "a command: was refused, is now permitted",
		"witness": {"facts": ["req.len = 0"], "command": ["op = FLUSH", "slot = 0 (not free)", "hints = 1"], "old": "refused", "new": "permitted"}
	}]}`, string(data))
}

func ExampleCompare() {
	source := strings.Replace(spec.NVMe().Source(), "ranges in 1 .. 256", "ranges in 1 .. 8", 1)
	changed, err := spec.Compile("few-ranges.spec", []byte(source))
	if err != nil {
		panic(err)
	}
	for _, change := range diff.Compare(spec.NVMe(), changed).Changes {
		fmt.Println(change.Direction, change.New.Text)
		fmt.Println(strings.Join(change.Witness.Command, ", "))
	}
	// Output:
	// tightens DISCARD: ranges in 1 .. 8
	// op = DISCARD, len = 1, dma = slot.list, deallocate = 1, ranges = 9
}
