package scenario

import (
	"encoding/binary"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

const opening = "doorbell-scenario 1\n"

func assertRefused(t *testing.T, text string, line int, message string) {
	t.Helper()
	_, err := Parse("f", []byte(text))
	if at := (*Error)(nil); assert.ErrorAs(t, err, &at, message) {
		assert.Equal(t, line, at.Line, message)
		assert.Contains(t, at.Message, message)
	}
}

func TestBadOpenings(t *testing.T) {
	assertRefused(t, "", 1, "the file is empty")
	assertRefused(t, "# only this\n", 1, "the file is empty")
	assertRefused(t, "\nwrite r1 0 1", 2, "not a scenario")
	assertRefused(t, "| spec\n"+opening, 1, "not a scenario")
	assertRefused(t, "\x7fELF\x00\x01", 1, "not a scenario")
	assertRefused(t, "\x1b[32m"+opening, 1, `not "\x1b[32mdoorbell-scenario 1"`)
	assertRefused(t, "doorbell-scenario 2", 1, `version "2" is unknown`)
	for _, text := range texttest.Unmarked(opening) {
		assertRefused(t, text, 1, texttest.NoMark)
	}
	assertRefused(t, texttest.UTF16("\ufeff"+opening+"write r1 0 1", binary.LittleEndian)+"6", 2, "BLOCKS is")
}

func TestEachErrorNamesItsLine(t *testing.T) {
	// The last line of each is at fault.
	for _, c := range [][2]string{
		{"wirte r1 0 1", `"wirte" is unknown`},
		{"poll\ndevice no-cache", "device must come before the first step"},
		{"device\ndevice", "already a device line"},
		{"mediator\nmediator", "already a mediator line"},
		{"skips refinement", "want one of linearizability"},
		{"violates dma\nviolates log", "already a violates line"},
		{"device size=3", `"size" is not a setting here`},
		{"device blocks=1 blocks=2", "blocks is given twice"},
		{"device block-bytes=1000", "powers of two"},
		{"device transfer-pages=3", "powers of two"},
		{"device deallocated=twos", "want one of zeros, ones, either"},
		{"mediator depth=0", "from 1 to 64"},
		{"mediator depth=", "from 1 to 64"},
		{"driver d1 a\ndriver d1 b", "d1 is declared twice"},
		{"driver d1 a fallback\ndriver d2 b fallback", "second fallback"},
		{"driver d100 a", "want d1 to d99"},
		{"driver d1 a/b", "want a name"},
		{"write r1 0", "BLOCKS is missing (the form is: write REQUEST LBA BLOCKS [durable]"},
		{"write r1 -1 1", `LBA is "-1"`},
		{"write r1 1,000 1", `LBA is "1,000"`},
		{"write r1 18446744073709551616 1", "want a whole number"},
		{"write r1000001 0 1", "want r1 to r1000000"},
		{"read r1 0 1 durable", `"durable" does not belong here`},
		{"write r1 1048576 1", "ends past the device's 1048576 blocks"},
		{"write r1 0 65537", "the buffer is over the limit"},
		{"write r1 0 1 offset=2", "multiple of 4"},
		{"flush r1\nflush r1", "r1 is submitted twice"},
		{"flush r1 by=d2", "there is no driver d2"},
		{"finish r1", "no earlier step submits r1"},
		{"move r1 set-lba", "no earlier step submits r1"},
		{"move set-lba", "either a request or a driver"},
		{"observe r0 again", "only a request can be observed again"},
		{"flush r1\npropose r1 token=t1", "no earlier step names t1"},
		{"replace d1 d1 batcher", "d1 is already in use"},
		{"wait 5", "want a time"},
		{"wait 1752001h", "want a time"},
		{"mediator deadline=8761h", "want a time"},
		{"device ready-time=1s", "ready-time no longer than it"},
		{"read r1 0 1 address=0x200", "multiple of 4096"},
		{"crash skip=1", "skip needs a point"},
		{"fault error status=0x800", "from 0 to 2047"},
		{"expect ok", "every other expectation names one"},
		{"flush r1\nexpect r1 stopped", "name no request"},
		{"flush r1\nexpect r1 short", "short BLOCKS"},
		{"flush r1\nexpect r1 short many", "short BLOCKS"},
		{"flush r1\nexpect r1 owner batcher", "owner DRIVER"},
		{"flush r1\nexpect r1 ok 3", "only these take more words"},
	} {
		assertRefused(t, opening+"\n# A comment.\r\n"+c[0]+"\n\n", 4+strings.Count(c[0], "\n"), c[1])
	}
}

func TestLimitsRefuseBeforeAnythingIsBuilt(t *testing.T) {
	assertRefused(t, opening+strings.Repeat("\n", MaxFileBytes), 0, "the file is over the limit")
	assertRefused(t, opening+"poll "+strings.Repeat("x", MaxLineBytes), 2, "the line is over the limit")
	tooLong := opening + strings.Repeat("poll\n", MaxSteps+1)
	allocations := testing.AllocsPerRun(1, func() { assertRefused(t, tooLong, MaxSteps+2, "over the limit of 1048576 steps") })
	require.Less(t, allocations, 1000.0)
}

func TestValidateRefusesWhatNoFileCouldHold(t *testing.T) {
	for message, s := range map[string]Scenario{
		"device: blocks":     {Device: Device{Blocks: MaxBlocks + 1}},
		"mediator: depth":    {Mediator: Mediator{Depth: -1}},
		"driver: NAME":       {Drivers: []Driver{{ID: 1, Name: "two words"}}},
		"violates: CHECK":    {Violates: "dma\npoll"},
		"verb 0 is unknown":  {Steps: []Step{{}}},
		`BLOCKS is "0"`:      {Steps: []Step{{Verb: Write, Request: 1}}},
		"no earlier step su": {Steps: []Step{{Verb: Finish, Request: 1}}},
	} {
		assert.ErrorContains(t, s.Validate(), message)
	}
}

func TestReadFS(t *testing.T) {
	good, bad := &fstest.MapFile{Data: []byte(opening)}, &fstest.MapFile{Data: []byte(opening + "oops")}
	tree := fstest.MapFS{"b.scenario": good, "a/c.SCENARIO": good, "notes.txt": bad, "._b.scenario": bad, ".trash/d.scenario": bad}
	scripts, err := ReadFS(tree, "root")
	require.NoError(t, err)
	require.Len(t, scripts, 2)
	require.Equal(t, []string{"root/a/c.SCENARIO", "root/b.scenario"}, []string{scripts[0].File, scripts[1].File})

	tree["e.scenario"] = bad
	_, err = ReadFS(tree, "root")
	require.ErrorContains(t, err, "root/e.scenario:2: ")
	_, err = ReadFS(fstest.MapFS{"notes.txt": bad}, "root")
	require.EqualError(t, err, "root holds no file named *.scenario")
}
