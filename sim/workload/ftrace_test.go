package workload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// traced writes each "EVENT: DETAILS" as tracefs does.
func traced(lines ...string) (text string) {
	for i, line := range lines {
		text += fmt.Sprintf("      db-812   [001] .....  51.%06d: %s\n", i, line)
	}
	return text
}

func rqIssue(details string) string { return "block_rq_issue: 259,0 " + details }

func setUp(command string) string {
	return "nvme_setup_cmd: nvme0: disk=nvme0n1, qid=1, cmdid=7, nsid=1, flags=0x0, meta=0x0, cmd=(" + command + ")"
}

const (
	nvmeWrite = "nvme_cmd_write slba=2048, len=7, ctrl=0x0, dsmgmt=0, reftag=0"
	// rawWords has block 0x10800, eight blocks, and FUA.
	rawWords    = "cdw10=ARRAY[00, 08, 01, 00, 00, 00, 00, 00, 07, 00, 00, 40, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00]"
	assumedNote = "the trace does not give the size of its blocks"
)

func TestAnEventReadsTheSameFromEveryTool(t *testing.T) {
	const details = "259,0 WS 4096 () 2048 + 8 [db]"
	for _, line := range []string{
		"db-812 [001] 51.100020: block_rq_issue: " + details,
		"db-812 [001] d..1 51.100020: block_rq_issue: " + details,
		"db-812 (  810) [001] ...1. 51.100020: block_rq_issue: " + details,
		"<...>-812 (-------) [001] .... 51100020: block_rq_issue: " + details,
		"a b-c:1 8,0-812 [001] .... 51.100020: block_rq_issue:       " + details,
		"db-812 1d..1 20us+: block_rq_issue: " + details,
		"instance: db-812 [001] 51.100020123: block_rq_issue: " + details,
		"db 810/812 [001] 51.100020:  1 block:block_rq_issue: " + details,
		"block:block_rq_issue: " + details,
		"0.020 db/812 block:block_rq_issue:" + details + ")",
		"0.020 db/812 block:block_rq_issue(" + details + ")",
		`0.020 db/812 block:block_rq_issue(dev: 271581184, sector: 2048, nr_sector: 8, bytes: 4096, rwbs: "WS", comm: "db", cmd: "")`,
		"db-812 [001] 51.100020: block_rq_issue: dev=0x10300000 sector=2048 nr_sector=8 bytes=4096 ioprio=16388 rwbs=WS comm=db cmd=",
	} {
		requireImport(t, line, ImportOptions{Source: "259,0"}, "write 2048 8")
	}
}

func TestBlockEventsOfEveryKernel(t *testing.T) {
	for details, want := range map[string]string{
		"R 0 () 16 + 8 [db]": "read 16 8",
		"R () 16 + 8 [db]":   "read 16 8",
		"R 16 + 8 [db]":      "read 16 8",
		"R 4096 () 16 + 8":   "read 16 8",
		"R 0 (28 00 00 00 00 10 00 00 08 00) 16 + 8 [db]": "read 16 8",
		"RAM 4096 () 0 + 8 0x2,0,4 [a [b] + 1]":           "read 0 8",
		"WFSU 4096 () 16 + 8 rt,0,1 []":                   "write 16 8 durable",
		"FWFS 0 () 16 + 8 [db]":                           "flush, write 16 8 durable",
		"FF 0 () 0 + 0 none,0,0 [db]":                     "flush",
		"F 0 () 0 + 0 [db]":                               "flush",
		"FWS 0 () 18446744073709551615 + 0 [db]":          "flush",
		"WBS 0 () 0 + 0 [db]":                             "flush",
		"D 2147483648 () 16 + 4194304 [db]":               "discard 16 4194304",
		"WZS 4096 () 16 + 8 [db]":                         "write-zeroes 16 8",
	} {
		requireImport(t, traced(rqIssue(details)), ImportOptions{}, want)
	}
	requireImport(t, traced(rqIssue("NS 4096 () 16 + 8 [db]"), rqIssue("NF 4096 () 32 + 8 [db]")), ImportOptions{},
		"write-zeroes 16 8, write-zeroes 32 8 durable", "1 2 the operation N with a range is taken as write-zeroes")
	requireImport(t, traced("block_rq_issue: 0,0 N 4096 () 0 + 0 [smartd]", "block_rq_issue: 11,0 R 8 (4a 01 00) 0 + 0 [udev]",
		rqIssue("R 4096 () 18446744073709551615 + 8 [nvme]"), rqIssue("R 4096 () 16 + 8 [db]")), ImportOptions{}, "read 16 8", "1 3 an event with no range")
	requireImport(t, `1.4 :0/0 block:block_rq_issue(dev: 8388608, rwbs: "FF", comm: "db", cmd: "")`, ImportOptions{Source: "8,0"}, "flush")
}

func TestNVMeCommands(t *testing.T) {
	commands := traced(setUp(nvmeWrite), setUp("nvme_cmd_read slba=3, len=0, ctrl=0x4000, dsmgmt=0, reftag=0"),
		setUp("nvme_cmd_write_zeroes slba=16, len=1, ctrl=0x4200, dsmgmt=0, reftag=0"), setUp("nvme_cmd_flush cdw10=00 00"),
		setUp("nvme_cmd_dsm nr=0, attributes=4"), setUp("nvme_cmd_compare cdw10=00 00"),
		"nvme_setup_cmd: nvme1: qid=0, cmdid=2, nsid=0, flags=0x0, meta=0x0, cmd=(nvme_admin_identify cns=1, ctrlid=0)")
	notes := []string{"1 3 " + assumedNote, "5 1 a discard is left out", "6 2 an admin command"}
	requireImport(t, commands, ImportOptions{}, "write 2048 8, read 3 1, write-zeroes 16 2 durable, flush", notes...)
	requireImport(t, commands, ImportOptions{LBABytes: 4096}, "write 16384 64, read 24 8, write-zeroes 128 16 durable, flush", notes[1:]...)

	known := ImportOptions{LBABytes: 512}
	requireImport(t, traced("nvme_setup_nvm_cmd: qid=1, nsid=1, cmdid=7, flags=0x0, meta=0x0, cmd=("+nvmeWrite+")"), known, "write 2048 8")
	const raw = "nvme:nvme_setup_cmd: [FAILED TO PARSE] disk=%s ctrl_id=0 qid=%d opcode=%d flags=0 fctype=1 cid=7 nsid=1 metadata=0 " + rawWords
	requireImport(t, traced(fmt.Sprintf(raw, "nvme0n1", 1, 1), fmt.Sprintf(raw, "", 0, 2), fmt.Sprintf(raw, "", 1, 2), fmt.Sprintf(raw, "nvme0n1", 1, 0)),
		known, "write 67584 8 durable, read 67584 8, flush", "2 1 an admin command")

	paths := traced(strings.Replace(setUp(nvmeWrite), "nvme0n1", "nvme0c0n1", 1), strings.Replace(setUp(nvmeWrite), "nvme0n1", "nvme0c1n1", 1))
	requireImport(t, paths, known, "write 2048 8, write 2048 8")
	requireImport(t, paths, ImportOptions{LBABytes: 512, Source: "nvme0c1n1"}, "write 2048 8", "1 1 a request for another")
}

func TestIOThatATraceShowsTwiceIsTakenOnce(t *testing.T) {
	// Each event has a sector of its own, to show which was taken.
	all := traced("block_bio_queue: 259,0 W 8 + 8 [db]", setUp(nvmeWrite), rqIssue("W 4096 () 16 + 8 [db]"), "block_rq_complete: 259,0 W () 24 + 8 [0]")
	requireImport(t, all, ImportOptions{}, "write 16 8", "1 1 block_bio_queue is skipped", "2 1 nvme_setup_cmd is skipped, .* --action nvme_setup_cmd", "4 1 block_rq_complete")
	for options, want := range map[ImportOptions]string{
		{Action: "q"}: "write 8 8", {Action: "D"}: "write 16 8", {Action: "C"}: "write 24 8",
		{Action: "nvme_setup_cmd"}: "write 2048 8", {Source: "nvme0n1"}: "write 2048 8",
	} {
		require.Equal(t, want, listed(t, mustImport(t, all, options).Workload), options)
	}
	requireRefusal(t, all, ImportOptions{Action: "block_rq_insert"}, "the trace has no event block_rq_insert")

	// The block layer sees no range in a pass-through command, but the driver does.
	passedThrough := mustImport(t, traced(rqIssue("N 4096 () 0 + 0 [fio]"), setUp(nvmeWrite)), ImportOptions{})
	require.Equal(t, "ftrace or perf, event nvme_setup_cmd", passedThrough.Format)
	// A fault counts only in the event that is taken.
	requireImport(t, traced("block_rq_insert: 259,0 ZA 4096 () 8 + 8 [db]", rqIssue("W 4096 () 16 + 8 [db]")), ImportOptions{}, "write 16 8", "1 1 block_rq_insert")
}

func TestWhatSurroundsEventsIsNoted(t *testing.T) {
	write := traced(rqIssue("W 4096 () 16 + 8 [db]"))
	const both = "write 16 8, write 16 8"
	requireImport(t, "Enable block:block_rq_issue: it shows requests.\ncpus=2\n"+write+" => submit_bio\n\tffffffff81 vfs_write ([kernel.kallsyms])\n"+write,
		ImportOptions{}, both, "1 2 text before", "4 2 a line that is not a request")
	for _, notice := range []string{"CPU:1 [LOST 40 EVENTS]", "CPU:1 [40 EVENTS DROPPED]", "db 812 [001] 51.1: PERF_RECORD_LOST lost 40"} {
		requireImport(t, write+notice+"\n"+write, ImportOptions{}, both, "2 1 the tracer says that events were lost")
	}
	requireImport(t, "# entries-in-buffer/entries-written: 1/90 #P:2\n"+write, ImportOptions{}, "write 16 8", "1 1 the tracer says", "1 1 a comment")
	requireImport(t, write+traced("block_rq_requeue: 259,0 W () 16 + 8 [0]")+write, ImportOptions{}, both, "2 1 a requeue")
	requireImport(t, write+strings.Replace(write, "259,0", "253,1", 1), ImportOptions{Join: true}, "write 16 8, write 34359738384 8",
		"1 1 device 253,1 has the number of a stacked device", "2 1 a further device")
}

func TestAnEventMayBeWrappedAtAnySpace(t *testing.T) {
	for _, event := range []string{rqIssue("W 0 () 2048 + 8 be,0,4 [db]"), setUp(nvmeWrite)} {
		line := strings.TrimSpace(traced(event))
		for at, r := range line {
			if r == ' ' {
				wrapped := "> " + line[:at] + "\n> " + line[at:] + "\n"
				require.Equal(t, "write 2048 8, write 2048 8", listed(t, mustImport(t, wrapped+wrapped, ImportOptions{}).Workload), wrapped)
			}
		}
	}
}

func TestEventsThatAreRefused(t *testing.T) {
	good := rqIssue("W 4096 () 16 + 8 [db]")
	for text, want := range map[string]string{
		traced(good, rqIssue("W 0 () 16 + 1")):                        "t:2: the event is cut short",
		traced(rqIssue("W 65536 () 16 + 12"), good):                   "t:1: the event is cut short",
		traced(good, rqIssue("W 0 () 16 + 1")) + "6 [db]":             "t:2: the event is cut short",
		strings.ReplaceAll(traced(good, good), "\n", ""):              "t:1: several lines have run together",
		traced(good, "block_rq_issue: 25"):                            "t:2: the event is cut short",
		traced(rqIssue("W 4096 () 16 + 4096 [db]")):                   "t:1: the event has 4096 bytes but 4096 sectors",
		traced(rqIssue("W 0 () 16 + 8388608 [db]")):                   "t:1: 8388608 sectors are out of range",
		traced(rqIssue("W 0 () 36028797018963968 + 8 [db]")):          "t:1: the sector 36028797018963968 is out of range",
		traced(rqIssue("ZA 4096 () 16 + 8 [db]")):                     `t:1: the operation "ZA"`,
		traced(good, "block_rq_issue: 8,0 R 0 () 8 + 8 [a]"):          `t:2: "8,0" is a second device, after "259,0"`,
		traced(setUp(nvmeWrite), setUp("nvme_cmd_write slba=1")):      "t:2: the event is cut short",
		traced(setUp("nvme_cmd_read slba=0, len=65536, ctrl=0x0")):    "t:1: len is 65536",
		traced(setUp("nvme_cmd_zone_append slba=0, len=7, ctrl=0x0")): "t:1: the command zone_append",
		traced(setUp("nvme_cmd_dsm nr=0, attributes=4")):              "t: the trace has no request; at line 1, a discard is left out",
		traced("nvme_setup_cmd: qid=1 opcode=1 " + rawWords[:60]):     "t:1: the event is cut short",
		`0.1 db/8 nvme:nvme_setup_cmd(disk: "nvme0n1", cdw10: 0x7f)`:  "t:1: perf trace does not show",
		traced("sched_switch: prev_comm=db"):                          "t:1: not a trace",
	} {
		requireRefusal(t, text, ImportOptions{}, want)
	}
}
