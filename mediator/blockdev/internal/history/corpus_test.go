package history_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/doorbell/doorbell/corpus/drivers/faulty"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/blockdev"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
)

// These tests put the corpus's faulty drivers in service under a wide load, and gate the first incident of each. For the blind ones:
//
//	go test ./mediator/blockdev/internal/history -run Blind -blind -v -timeout 30m
var (
	blind    = flag.Bool("blind", false, "build the blind drivers, and put each in service")
	loadSeed = flag.Uint64("seed", 1, "the seed of the load")
)

// posting is a device to serve on, and for how long.
type posting struct {
	geometry model.Config
	depth    int
	// batches gives it a log that takes them.
	distrustFUA, batches bool
	rounds               int
	// sustained is how many reads follow the rounds, with the device never idle.
	sustained int
}

var postings = []posting{
	{geometry: model.Config{Capacity: 1 << 41, MaxTransferPages: 256, Scatter: 5}, rounds: 60},
	{geometry: model.Config{Namespace: 300, BlockBytes: 4096, Capacity: 1<<32 + 1000, MaxTransferPages: 4, MaxZeroesPages: 8, MaxDiscard: 1 << 28}, depth: 4, distrustFUA: true, batches: true, rounds: 60},
	{geometry: model.Config{BlockBytes: 1024, Capacity: 100_003, MaxTransferPages: 2, MaxDiscard: 1000}, depth: 1, rounds: 30},
	{geometry: model.Config{Capacity: 1 << 24}, depth: 33, batches: true, rounds: 30, sustained: 70_000},
}

// load makes requests of all kinds, and checks what they read. Each written block holds its LBA and its request's number.
type load struct {
	*service
	t      *testing.T
	random *rand.Rand
	writes uint64
	// mayHold has the numbers of the writes that a block may show. Zero stands for zeros, as does a missing block.
	mayHold map[int64][]uint64
}

func (l *load) anyRequest() *blockdev.Request {
	r, g := l.random, l.Geometry()
	op := oneOf(r, driver.Read, driver.Read, driver.Read, driver.Write, driver.Write, driver.Write, driver.Flush, driver.WriteZeroes, driver.Discard)
	capacity, page := int64(g.Capacity), 4096/l.blockBytes
	blocks := oneOf(r, 1, 1, page, page, 2*page, 1+r.Int64N(5*page))
	if r.IntN(12) == 0 {
		blocks = oneOf(r, int64(1)<<r.IntN(9), 1+r.Int64N(300), int64(g.MaxTransfer)) + r.Int64N(2)
	}
	if op == driver.WriteZeroes && r.IntN(20) == 0 {
		blocks = min(1<<16+r.Int64N(3)-1, 8*int64(g.MaxZeroes))
	} else if op == driver.Discard && r.IntN(8) == 0 {
		blocks = min(int64(1)<<oneOf(r, 16, 31, 32, 33)+r.Int64N(3)-1, 8*int64(g.MaxDiscard))
	}
	blocks = min(blocks, capacity)
	lba := oneOf(r, 0, 1<<16, 1<<31, 1<<32, int64(1)<<r.IntN(41), capacity, r.Int64N(capacity), r.Int64N(4096)) - oneOf(r, 0, blocks, r.Int64N(64))
	if r.IntN(100) == 0 {
		lba = badLBA
	}
	request := l.request(op, min(max(lba, 0), capacity-blocks), blocks)
	request.Durable = r.IntN(4) == 0
	return request
}

func (l *load) span(r *blockdev.Request) (first, end int64) {
	return r.Offset / l.blockBytes, (r.Offset + r.Length) / l.blockBytes
}

// round starts some requests at once, and waits for them.
func (l *load) round(count int) {
	requests, numbers := make([]*blockdev.Request, count), make([]uint64, count)
	for i := range requests {
		if requests[i] = l.anyRequest(); requests[i].Op == driver.Write {
			l.writes++
			numbers[i] = l.writes
			first, end := l.span(requests[i])
			for lba := first; lba < end; lba++ {
				block := requests[i].Data[(lba-first)*l.blockBytes:]
				binary.LittleEndian.PutUint64(block, uint64(lba))
				binary.LittleEndian.PutUint64(block[l.blockBytes-8:], l.writes)
				l.mayHold[lba] = append(l.held(lba), l.writes)
			}
		}
	}
	l.start(requests...)()

	// zeroed reports whether this round may have left zeros in a block.
	zeroing := slices.DeleteFunc(slices.Clone(requests), func(r *blockdev.Request) bool { return r.Op < driver.WriteZeroes })
	zeroed := func(lba int64) bool {
		return slices.ContainsFunc(zeroing, func(r *blockdev.Request) bool { first, end := l.span(r); return first <= lba && lba < end })
	}
	for lba, held := range l.mayHold {
		if !slices.Contains(held, 0) && zeroed(lba) {
			l.mayHold[lba] = append(held, 0)
		}
	}
	for _, r := range requests {
		l.check(r)
	}
	// A write that succeeded has replaced all that was there before the round.
	oldest := l.writes + 1 - uint64(len(slices.DeleteFunc(numbers, func(n uint64) bool { return n == 0 })))
	for _, r := range requests {
		for lba, end := l.span(r); r.Op == driver.Write && r.Err == nil && lba < end; lba++ {
			l.mayHold[lba] = slices.DeleteFunc(l.mayHold[lba], func(n uint64) bool { return n < oldest && (n != 0 || !zeroed(lba)) })
		}
	}
}

func (l *load) held(lba int64) []uint64 {
	if held, known := l.mayHold[lba]; known {
		return held
	}
	return []uint64{0}
}

func (l *load) check(r *blockdev.Request) {
	first, end := l.span(r)
	if r.Err != nil {
		assert.True(l.t, r.Op.MovesData() && first <= badLBA && badLBA < end, "a client's request failed: %v", r.Err)
		return
	}
	for lba := first; r.Op == driver.Read && lba < end; lba++ {
		block := r.Data[(lba-first)*l.blockBytes:]
		stamp, number := binary.LittleEndian.Uint64(block), binary.LittleEndian.Uint64(block[l.blockBytes-8:])
		if !slices.Contains(l.held(lba), number) || number != 0 && stamp != uint64(lba) {
			l.t.Errorf("a client read wrong data: LBA %d holds write %d of LBA %d, and may hold %v", lba, number, stamp, l.held(lba))
		}
	}
}

func (l *load) sustain(reads int) {
	var clients sync.WaitGroup
	const atOnce = 48
	for client := range int64(atOnce) {
		clients.Go(func() {
			for i := int64(0); i < int64(reads/atOnce) && len(l.incidents) == 0; i++ {
				r := l.request(driver.Read, 60_000+client*200+i%200, 1)
				l.start(r)()
				l.check(r)
			}
		})
	}
	clients.Wait()
}

// firstIncident serves on one device after another, until the driver has an incident.
func firstIncident(t *testing.T, d blockdev.Driver) (_ blockdev.Incident, fired bool) {
	for i := range postings {
		p := postings[(i+int(*loadSeed)-1)%len(postings)]
		config := blockdev.Config{Driver: d}
		config.Depth, config.DistrustFUA = p.depth, p.distrustFUA
		if p.batches {
			folder, err := commitlog.OpenFolder(t.TempDir(), commitlog.FolderConfig{Policy: commitlog.SyncNever})
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, folder.Close()) })
			config.Log = folder
		}
		l := load{service: serve(t, p.geometry, config), t: t, random: rand.New(rand.NewPCG(*loadSeed, uint64(i))), mayHold: map[int64][]uint64{}}
		for round := 0; round < p.rounds && len(l.incidents) == 0; round++ {
			l.clock.skip(oneOf(l.random, 0, 0, 5*time.Second, time.Duration(l.random.Int64N(int64(3*24*time.Hour)))))
			// The host pauses for longer than a token lasts, or the device is slow for a few ticks.
			var pause sync.WaitGroup
			switch delay := time.Duration(l.random.IntN(2000)) * time.Microsecond; l.random.IntN(10) {
			case 0, 1:
				pause.Go(func() { time.Sleep(delay); l.clock.skip(1100 * time.Millisecond) })
			case 2:
				l.drive.hold(true)
				pause.Go(func() { time.Sleep(250 * time.Millisecond); l.drive.hold(false) })
			}
			l.round(oneOf(l.random, 1, 2, 3, 8, 20, 65, 300))
			pause.Wait()
		}
		l.sustain(p.sustained)
		require.NoError(t, l.Close())
		if len(l.incidents) > 0 {
			return <-l.incidents, true
		}
	}
	return blockdev.Incident{}, false
}

// gateFirstIncident skips a driver whose trigger does not fire.
func gateFirstIncident(t *testing.T, d blockdev.Driver) {
	incident, fired := firstIncident(t, d)
	if !fired {
		t.Skip("its trigger did not fire")
	}
	requirePass(t, incident.Scenario, correctDrivers...)
	result, isCut := gated(t, d.New, incident.Scenario), strings.Contains(incident.Scenario, "may not fire")
	if result.Verdict == sim.Pass && isCut {
		t.Skipf("not reproduced, from a history that was cut: %s: %s", incident.Kind, incident.Detail)
	}
	require.Equal(t, sim.Violation, result.Verdict, "%.1500s", incident.Scenario)
	failure := result.Failures[0]
	assert.True(t, hasSameCause(incident, failure), "%s: %s %+v\n%s", incident.Kind, incident.Detail, incident.Verdict, failure.String())
	t.Logf("%s: %d lines, shrunk to %d steps in %v", failure.Check, strings.Count(incident.Scenario, "\n"), len(failure.Scenario.Steps), result.Elapsed.Round(time.Millisecond))
}

func TestTheFaultyDriversInService(t *testing.T) {
	testenv.NeedLong(t)
	for _, d := range faulty.All() {
		t.Run(d.Name, func(t *testing.T) {
			t.Parallel()
			gateFirstIncident(t, blockdev.Driver{Name: d.Name, New: d.New})
		})
	}
}

// confined builds the reference driver with some edits. It lasts through many devices.
func confined(t *testing.T, hunks ...string) blockdev.Driver {
	d, err := blockdev.LoadDriver(t.Context(), testbuild.Edited(t, "../../../driver/reference", hunks))
	if errors.Is(err, confine.ErrUnavailable) {
		testenv.Lack(t, err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return blockdev.Driver{Name: d.Name, SHA256: d.SHA256, New: d.New}
}

func TestAHangFailsItsDriverInTheGate(t *testing.T) {
	testenv.NeedLong(t)
	d := confined(t, "reference.go\n \tcase *driver.Dispatch:\n+\t\tfor e.LBA == 4242 {\n+\t\t}\n")
	s := serve(t, model.Config{}, blockdev.Config{Driver: d})
	someThenLBA4242(t, s)
	incident := s.incident(t)
	failures := gated(t, d.New, incident.Scenario).Failures
	require.Len(t, failures, 1)
	assert.EqualValues(t, "hang", failures[0].Check)
	assert.Len(t, failures[0].Scenario.Steps, 1)
	requirePass(t, incident.Scenario, correctDrivers...)
}

func TestTheBlindDriversInService(t *testing.T) {
	if !*blind {
		t.Skip("give -blind")
	}
	rounds, err := filepath.Glob("../../../../corpus/drivers/blind/testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, rounds)
	for _, path := range rounds {
		round, err := txtar.ParseFile(path)
		require.NoError(t, err)
		for _, file := range round.Files {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar")+"/"+file.Name, func(t *testing.T) {
				t.Parallel()
				gateFirstIncident(t, confined(t, strings.Split(string(file.Data), "@@ ")[1:]...))
			})
		}
	}
}

func TestACorrectDriverHasNoIncidentUnderThatLoad(t *testing.T) {
	testenv.NeedLong(t)
	for i, factory := range correctDrivers {
		incident, fired := firstIncident(t, blockdev.Driver{New: factory})
		assert.False(t, fired, "driver %d: %s", i, incident.Detail)
	}
}
