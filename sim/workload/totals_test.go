package workload

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// writeBusyTrace makes up a trace of two disks and some CPUs, with all that blkparse counts in a way of its own.
// It writes a file for each disk and CPU, as blktrace does.
func writeBusyTrace(t *testing.T, dir string, seed uint64, cpus int) {
	random := rand.New(rand.NewPCG(seed, 0))
	for disk, name := range []string{"sda", "sdb"} {
		files := make([]binaryTrace, cpus)
		var now uint64
		add := func(action uint32, sector uint64, sectors uint32, payload string) {
			cpu := random.IntN(cpus)
			b := &files[cpu]
			b.device, b.cpu, b.nanoseconds = 8<<20|uint32(16*disk), uint32(cpu), now
			b.add(action, sector, sectors, payload)
			now = b.nanoseconds
		}
		for i := range uint64(100) {
			sector, sectors, flags := (i+1)<<24, 1+random.Uint32N(300), []uint32{tcRead, tcWrite}[i%2]|tcFS
			pass := func(actions ...uint32) {
				for _, action := range actions {
					add(action|flags, sector, sectors, "")
				}
			}
			switch random.IntN(9) {
			case 0:
				pass(queued, merged)
			case 1:
				pass(queued, gotRequest, issued, requeued, issued, completed)
			case 2:
				flags, sectors = tcWrite|tcDiscard|tcFS, 1+random.Uint32N(1<<(20+3*(seed%2))-1)
				pass(queued, issued, completed)
			case 3:
				flags, sector, sectors = tcWrite|tcFlush|tcFS, 0, 0
				pass(queued, issued, requeued, issued, completed)
			case 4:
				flags, sector = flags&^tcFS|tcPC, 0
				pass(queued, issued, requeued, issued, completed)
			case 5:
				pass(queued)
				add(split|flags, sector, sectors, string(binary.BigEndian.AppendUint64(nil, sector+1)))
				pass(issued, completed)
			case 6:
				from, _ := binary.Append(nil, binary.BigEndian, []uint32{8<<20 | 1, 8<<20 | uint32(16*disk), 0, 64})
				add(remapped|flags, sector, sectors, string(from))
				fallthrough
			default:
				pass(queued, plugged, inserted, issued, completed)
			}
		}
		for cpu := range files {
			require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s.blktrace.%d", name, cpu)), files[cpu].Bytes(), 0o600))
		}
	}
}

// doubts returns the notes that say that a trace is not confirmed as whole and in the default format.
func doubts(imported *Imported) []Note {
	doubt := regexp.MustCompile("excerpt|be checked|multiples|default format|twice|zero again")
	return slices.DeleteFunc(imported.Notes, func(n Note) bool { return !doubt.MatchString(n.Message) })
}

func TestOurTotalsAreThoseOfBlkparse(t *testing.T) {
	const inBytes = `%D %2c %8s %5T.%9t %5p %2a %3d %S + %N [%e]\n`
	for seed, cpus := range []int{1, 3, 4, 100} {
		dir := t.TempDir()
		writeBusyTrace(t, dir, uint64(seed), cpus)
		blkparse := func(flags string, more ...string) string {
			return string(runIn(t, dir, "blkparse", append(strings.Fields(flags), more...)...))
		}
		blkparse("sda sdb -O -d both.bin")
		for _, text := range []string{blkparse("sda"), blkparse("sda sdb -s -t"), blkparse("sdb -a write"), blkparse("sda -w 0.0001:0.0003"),
			blkparse("sda") + blkparse("sdb"), string(runIn(t, dir, "sh", "-c", "blkparse -i - <both.bin"))} {
			for _, action := range stages {
				for _, note := range doubts(mustImport(t, text, ImportOptions{Action: action, Join: true})) {
					// Large discards can take blkparse's own total of completions below zero.
					require.Regexp(t, "^C .* be checked", action+" "+note.Message, text)
					require.Contains(t, text, "PiB")
				}
			}
		}
		for _, filter := range []string{"sda -a issue", "sda -a queue", "sda -a read -a requeue"} {
			require.Empty(t, doubts(mustImport(t, blkparse(filter), ImportOptions{})), filter)
		}

		lines := strings.SplitAfter(blkparse("sda"), "\n")
		for _, action := range stages {
			excerpt := mustImport(t, strings.Join(slices.Concat(lines[:40], lines[200:]), ""), ImportOptions{Action: action})
			require.Contains(t, fmt.Sprint(doubts(excerpt)), "this is an excerpt")
			requireRefusal(t, blkparse("sda -a read -F", action+","+inBytes), ImportOptions{Action: action}, "the summary says")
		}
	}
}
