package workload

import (
	"fmt"
	"strings"
	"testing"
)

func TestEveryLetterOfRWBS(t *testing.T) {
	for _, c := range []struct{ event, want, note string }{
		{"Q WBS [a]", "flush", ""},
		{"Q NB 0 + 0 [a]", "flush", ""},
		{"D FN 18446744073709551615 + 0 [a]", "flush", ""},
		{"Q WSMU 8 + 8 [a]", "write 8 8", ""},
		{"Q WBSM 8 + 8 [a]", "flush, write 8 8 durable", "a barrier with a range"},
		{"Q DB 8 + 8 [a]", "flush, discard 8 8", "a barrier with a range"},
		{"D RB 8 + 8 [a]", "read 8 8", "a read that is a barrier"},
		{"Q DES 8 + 8 [a]", "discard 8 8", "a secure erase"},
	} {
		var notes []string
		if c.note != "" {
			notes = append(notes, "1 1 "+c.note)
		}
		requireImport(t, events(c.event), ImportOptions{}, c.want, notes...)
	}
}

func TestASequenceNumberMayOverflow(t *testing.T) {
	requireImport(t, "8,0 1 -2147483648 9.5 697 Q R 8 + 8 [a]", ImportOptions{}, "read 8 8")
}

func TestTheRestOfASplitRequestIsNotedIfQueuedAgain(t *testing.T) {
	const first, split = "Q W 0 + 24 [a]", "X W 0 / 16 [a]"
	requireImport(t, events(first, split, "Q W 16 + 8 [a]"), ImportOptions{}, "write 0 24, write 16 8", "2 1 an action", "3 1 the rest of a split")
	requireImport(t, events(first, split, "Q W 24 + 8 [a]"), ImportOptions{}, "write 0 24, write 24 8", "2 1 an action")
}

func TestACustomFormatWithNoSummary(t *testing.T) {
	const large = "Q W 2048 + 4096 [a]"
	for _, custom := range []string{"C W 2048 + 4096 [a]", "P N 0 + 0 [a]", "X W 2048 + 4096 [a]", "A W 2048 + 4096 [a]"} {
		requireRefusal(t, events(large, custom), ImportOptions{}, "t:2: this is not blkparse's default format, and the sizes are multiples of 512")
	}
	requireRefusal(t, events("C R 0 + 36 [a]", "C W 8 + 4096 [a]"), ImportOptions{}, "t:1: this is not blkparse's default format")
	requireRefusal(t, events("Q D 8 + 1701838848 [fstrim]"), ImportOptions{}, "t:1: 1701838848 sectors are out of range")
	requireRefusal(t, events("D D 8 + 8 [a]", "WS D 8 + 8 [a]"), ImportOptions{}, "t:2: the form is blkparse's default")

	requireImport(t, events(large), ImportOptions{}, "write 2048 4096", "1 1 the sizes are multiples of 512")
	requireImport(t, events(large, "Q D 1 + 8388607 [a]"), ImportOptions{}, "write 2048 4096, discard 1 8388607")
	requireImport(t, events("C W 8 + 8 [a]"), ImportOptions{}, "write 8 8", "1 1 this is not blkparse's default format")
}

// total is the part of a summary that is about queued events.
func total(name, reads, writes string) string {
	return fmt.Sprintf("Total (%s):\n Reads Queued: %18s\t Writes Queued: %18s\n", name, reads, writes)
}

// on moves events to another device and CPU.
func on(deviceAndCPU, events string) string {
	return strings.ReplaceAll(events, "8,0    1", deviceAndCPU)
}

func TestASummaryThatDisagreesIsRefused(t *testing.T) {
	const none = "0, 0KiB"
	write, discard := events("Q W 2048 + 4096 [a]"), events("Q D 2048 + 8000002 [a]")
	for text, want := range map[string]string{
		write + total("sda", none, "1, 4KiB"): "t:2: the summary says 4 KiB in 0 reads and 1 write, but the events with action Q have 2,048 KiB in 0 reads and 1 write",

		write + total("8,0", none, "9, 36KiB"):                                                          "says 36 KiB",
		write + total("sda", none, "1, 2049KiB"):                                                        "says 2,049 KiB",
		write + total("sda", "1, 2048KiB", none):                                                        "in 1 read and 0 writes",
		write + write + total("sda", none, "1, 4096KiB"):                                                "says 4,096 KiB",
		write + total("sda", none, "1,\n4KiB"):                                                          "says 4 KiB",
		write + "^C" + strings.Replace(total("sda", none, "1, 4KiB"), "Total", "CPU1", 1):               "says 4 KiB",
		write + total("a", none, "1, 4KiB") + write + total("a", none, "1, 2048KiB"):                    "t:2: the summary says 4 KiB",
		write + total("a", none, "1, 2048KiB") + write + total("a", none, "1, 4KiB"):                    "t:5: the summary says 4 KiB",
		events("Q W 2048 [a]") + total("sda", none, "1, 4KiB"):                                          "says 4 KiB",
		discard + total("sda", none, "1, 3,999MiB"):                                                     "says 3,999,000 KiB",
		discard + total("sda", none, "1,002K, 3GiB"):                                                    "says 3,000,000 KiB in 0 reads and 1,002,000 writes",
		write + on("8,16 0", write) + total("8,0", none, "1, 4KiB") + total("8,16", none, "1, 4092KiB"): "t:3: the summary says 4 KiB",
	} {
		requireRefusal(t, text, ImportOptions{Join: true}, want)
	}
}

func TestASummaryInAnyLocale(t *testing.T) {
	for _, mark := range []string{"", ",", ".", "'", "’", "\u00a0", "\u202f", "\xa0"} {
		size := "1, 4" + mark + "000MiB"
		requireImport(t, events("Q D 8 + 8001024 [a]")+total("sda", "0, 0KiB", size), ImportOptions{}, "discard 8 8001024", "2 2 text after")
		requireRefusal(t, events("Q D 8 + 8002048 [a]")+total("sda", "0, 0KiB", size), ImportOptions{}, "says 4,000,000 KiB")
	}
}

func TestASummaryThatMayBeRight(t *testing.T) {
	const none, excerpt, incomplete = "0, 0KiB", "3 1 .* this is an excerpt", "3 1 not all of the trace can be checked"
	reads := events("Q R 8 + 3 [a]", "Q R 16 + 3 [a]")
	ofCPU := func(cpu, reads string) string { return strings.Replace(total("sda", reads, none), "Total", cpu, 1) }
	for summary, note := range map[string]string{
		total("sda", "2, 3KiB", none): "",
		// Old versions drop each odd sector, and older ones count what was merged twice.
		total("sda", "2, 2KiB", none):                                                                "",
		total("sda", "2, 9KiB", none) + " Read Merges: 1\t Write Merges: 0\n":                        "",
		ofCPU("CPU1", "2, 3KiB") + total("sda", "2, 3KiB", none):                                     "",
		total("sda", "2, 3KiB", none) + "Events (sda): 2 entries\n" + ofCPU("CPU1", none):            "",
		total("sda", "2, 3KiB", none) + "Events (sda): 2 entries\n" + total("sda", "5, 20KiB", none): "",
		total("sda", "3, 7KiB", none):                                                                excerpt,
		total("sda", "1,002K, 1,200PiB", none):                                                       excerpt,
		ofCPU("CPU0", none):                                                                          incomplete,
		total("8,16", none, none):                                                                    incomplete,
		total("sda", ", iB", ", iB"):                                                                 incomplete,
		"Total (sda):\n Reads Queued: 2, 3KiB\t Writes Queued: 0,":                                   incomplete,
	} {
		notes := []string{`3 \d+ text after`}
		if note != "" {
			notes = append(notes, note)
		}
		requireImport(t, reads+summary, ImportOptions{}, "read 8 3, read 16 3", notes...)
	}
	one := events("Q R 8 + 8 [a]")
	requireImport(t, one+on("8,16 0", one)+total("sda", "1, 4KiB", none), ImportOptions{Source: "8,0"}, "read 8 8",
		"2 1 a request for another", "3 2 text after", incomplete)
}

func TestBlkparseCountsAHugeCompletionWrongly(t *testing.T) {
	completed := func(writes string) string {
		return strings.ReplaceAll(total("sda", "0, 0KiB", writes), "Queued", "Completed")
	}
	text := events("C D 8 + 8388600 [0]", "C W 8 + 24 [0]")
	const want = "discard 8 8388600, write 8 24"
	requireImport(t, text+completed("2, 8KiB"), ImportOptions{}, want, "3 2 text after")
	requireImport(t, text+completed("3, 4KiB"), ImportOptions{}, want, "3 2 text after", "3 1 .* an excerpt")
	requireRefusal(t, text+completed("2, 4KiB"), ImportOptions{}, "the summary says 4 KiB")
}

func TestJoiningAStackIsNoted(t *testing.T) {
	const both = "write 8 8, write 34359738432 8"
	volume, disk := on("253,0 0", events("Q W 8 + 8 [a]")), events("Q W 64 + 8 [a]")
	direct := events("A W 64 + 8 <- (253,0) 8")
	throughPartition := on("8,2 0", events("A W 16 + 8 <- (253,0) 8")) + events("A W 64 + 8 <- (8,2) 16")
	join := ImportOptions{Join: true}
	requireImport(t, volume+direct+disk, join, both, "2 1 an action", "2 1 device 253,0 lies on 8,0, so --join plays its I/O twice", "3 1 a further")
	requireImport(t, volume+throughPartition+disk, join, both, "2 2 an action", "3 1 device 253,0 lies on 8,0", "4 1 a further")
	requireImport(t, volume+disk, join, both, "1 1 device 253,0 has the number of a stacked device", "2 1 a further")

	requireImport(t, volume+events("A W 64 + 8 <- (8,2) 16")+disk, join, both, "2 1 an action", "3 1 a further")
	requireImport(t, volume+on("253,0 0", direct)+disk, join, both, "2 1 an action", "3 1 a further")
	requireImport(t, volume+direct+disk, ImportOptions{Source: "8,0"}, "write 64 8", "1 1 a request for another", "2 1 an action")
}
