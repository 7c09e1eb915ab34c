package commitlog

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// crashRun plays mediators on a fake folder, and knows what the log must hold.
type crashRun struct {
	t         *testing.T
	random    *rand.Rand
	directory *fakeFolder
	config    FolderConfig
	// staged is every record that may be in the log. The first flushed must
	// survive a kill, and the first durable a power cut.
	staged           []Record
	flushed, durable int
}

func openAmong(records []Record) (open []Record) {
	for _, record := range records {
		if record.Kind == Intent {
			open = append(open, record)
		} else {
			open = slices.DeleteFunc(open, func(intent Record) bool { return record.Kind == Start || intent.Sequence == record.Intent })
		}
	}
	return append([]Record(nil), open...)
}

// promised says whether the manual's table of policies promises that the record survives a power cut.
func promised(policy SyncPolicy, record Record) bool {
	isRead := record.Kind == Intent && record.Command[0] == 2
	opens := record.Kind == Start || record.Kind == Intent
	return policy == SyncAlways || policy == SyncIntents && opens || policy == SyncWrites && opens && !isRead
}

func (r *crashRun) draw() Record {
	open := openAmong(r.staged)
	record := Record{Kind: Intent, Request: r.random.Uint64()}
	if r.random.IntN(4) < len(open) {
		record.Kind, record.Intent = Outcome+Kind(r.random.IntN(2)), open[r.random.IntN(len(open))].Sequence
		return record
	}
	record.Command[0] = byte(1 + r.random.IntN(2))
	for range r.random.IntN(2) * r.random.IntN(30) {
		record.Side = append(record.Side, []byte{0, flag, escape, 7}[r.random.IntN(4)])
	}
	return record
}

// recover requires that the log holds what was staged, up to some point that loses nothing promised.
func (r *crashRun) recover(log *Folder) error {
	inDoubt, err := log.Recover()
	if err != nil {
		return err
	}
	kept := int(log.file.ledger.sequence)
	require.GreaterOrEqual(r.t, kept, r.flushed)
	require.LessOrEqual(r.t, kept, len(r.staged))
	r.staged, r.flushed, r.durable = r.staged[:kept], kept, kept
	require.Equal(r.t, openAmong(r.staged), inDoubt)
	return nil
}

func (r *crashRun) batch(log *Folder, size int, draw func() Record) error {
	durable := r.durable
	for range size {
		record := draw()
		if err := log.Stage(&record); err != nil {
			return err
		}
		if r.staged = append(r.staged, record); promised(r.config.Policy, record) {
			durable = len(r.staged)
		}
	}
	if err := log.Flush(); err != nil {
		return err
	}
	r.flushed, r.durable = len(r.staged), durable
	for _, old := range log.older {
		require.Len(r.t, r.directory.files[segmentName(old.number)].data(), int(old.bytes), "the cap is kept with wrong sizes")
	}
	return nil
}

// mediator is one life of a process. After a failed call the log makes no other, so that is a kill there too.
func (r *crashRun) mediator(batches int, closes bool) error {
	log := NewFolder(r.directory, r.config)
	err := r.recover(log)
	if err == nil {
		err = r.batch(log, 1, func() Record { return Record{Kind: Start} })
	}
	for ; batches > 0 && err == nil; batches-- {
		err = r.batch(log, 1+r.random.IntN(4), r.draw)
	}
	if err != nil {
		require.Equal(r.t, err, log.Stage(&Record{Kind: Start}))
		require.Equal(r.t, err, log.Flush())
		_, again := log.Recover()
		require.Equal(r.t, err, again)
		require.NoError(r.t, log.Close())
	} else if !closes {
		r.directory.handles--
	} else if err = log.Close(); err == nil {
		r.durable = len(r.staged)
	}
	if err != nil {
		require.ErrorIs(r.t, err, syscall.ENOSPC)
		require.Equal(r.t, r.directory.failAt, r.directory.calls, "the log went on after a failure")
	}
	require.Zero(r.t, r.directory.handles)
	return err
}

func (r *crashRun) cutPower() {
	r.directory.cutPower(r.random)
	r.flushed = r.durable
}

func (r *crashRun) requireVerifies() Summary {
	r.directory.failAt = 0
	records, summary, err := readFolder(r.directory)
	if len(r.directory.files) == 0 && r.flushed == 0 {
		return summary
	}
	require.NoError(r.t, err)
	require.GreaterOrEqual(r.t, int(summary.Earlier)+len(records), r.flushed)
	require.Equal(r.t, append([]Record(nil), r.staged[summary.Earlier:][:len(records)]...), records)
	require.LessOrEqual(r.t, r.directory.mostBytes, r.config.MaxBytes)
	return summary
}

// TestFolderSurvivesAFaultAtEveryCall fails each storage call in turn, before or after its effect, with or
// without a power cut. It then does the same to a call of the recovery, and lets the log go on.
func TestFolderSurvivesAFaultAtEveryCall(t *testing.T) {
	for seed := range uint64(testenv.Scale(4, 80)) {
		config := FolderConfig{Policy: SyncPolicy(seed % 4), MaxBytes: 3300, SegmentBytes: 700}
		t.Run(fmt.Sprint(config.Policy, "-", seed), func(t *testing.T) {
			for fault := 0; ; fault++ {
				r := &crashRun{t: t, random: rand.New(rand.NewPCG(seed, 0)), directory: folderWith(nil), config: config}
				if goesOnFromVersion1 := seed%3 == 0; goesOnFromVersion1 {
					old, _ := written(t, history())
					r.directory = folderWith(map[string][]byte{"v1.commitlog": append(old, "torn"...)})
					r.staged, r.flushed, r.durable = history(), len(history()), len(history())
				}
				r.directory.failAt, r.directory.failLate = 1+fault/4, fault&1 != 0
				if r.mediator(4, false) == nil && r.mediator(4, true) == nil && r.mediator(4, true) == nil {
					require.Less(t, r.directory.calls, r.directory.failAt, "a failure went unreported")
					require.Positive(t, r.requireVerifies().Earlier, "no segment was deleted")
					return
				}
				r.random = rand.New(rand.NewPCG(seed, uint64(fault)))
				if fault&2 != 0 {
					r.cutPower()
				}
				r.requireVerifies()
				r.directory.failAt = r.directory.calls + 1 + r.random.IntN(25)
				_ = r.mediator(2, false)
				r.cutPower()
				r.requireVerifies()
				require.NoError(t, r.mediator(1, true))
				require.Zero(t, r.requireVerifies().TornBytes)
			}
		})
	}
}

// TestReadingBesideAMediator lets mediators write, rotate, die and restart between any two calls of a reader.
func TestReadingBesideAMediator(t *testing.T) {
	var skipped, read uint64
	for seed := range uint64(testenv.Scale(40, 1000)) {
		random := rand.New(rand.NewPCG(seed, 1))
		// A segment is longer than the reader's buffer, so it is read in pieces.
		config := FolderConfig{Policy: SyncPolicy(seed % 4), MaxBytes: 22_000, SegmentBytes: 6000}
		r := &crashRun{t: t, random: random, directory: folderWith(nil), config: config}
		log := recoveredFolder(t, r.directory, config)
		require.NoError(t, r.batch(log, 1+random.IntN(200), r.draw))
		view := &fakeFolder{files: r.directory.files}
		view.beforeCall = func() {
			if view.calls > 20 {
				return
			}
			if log.failed != nil {
				log = NewFolder(r.directory, config)
				require.NoError(t, r.recover(log))
			}
			if random.IntN(4) == 0 {
				r.directory.failAt, r.directory.failLate = r.directory.calls+1+random.IntN(8), true
			}
			for batches := random.IntN(1 + int(seed%20)); batches > 0 && r.batch(log, 5, r.draw) == nil; batches-- {
			}
			r.directory.failAt = 0
		}
		records, summary, err := readFolder(view)
		require.NoError(t, err, "seed %d", seed)
		require.Zero(t, view.handles)
		for _, record := range records {
			require.Equal(t, r.staged[record.Sequence-1], record)
		}
		if end := summary.Earlier + summary.Records + summary.Skipped; len(records) > 0 {
			asOneFile, _ := written(t, r.staged[:end])
			require.Equal(t, verified(t, asOneFile).Head, summary.Head)
			require.Equal(t, summary.Earlier+1, records[0].Sequence)
		}
		skipped, read = skipped+summary.Skipped, read+summary.Records
	}
	require.Positive(t, skipped)
	require.Positive(t, read)
}

func TestReadingWhileRecoveryReplacesATornSegment(t *testing.T) {
	directory := folderWith(with(sampleSegments(t), 4, segmentHeader))
	directory.beforeCall = func() {
		if directory.calls > 0 {
			delete(directory.files, segmentName(4))
		}
	}
	records, _, err := readFolder(directory)
	require.NoError(t, err)
	require.Equal(t, history(), records)

	directory.files, directory.calls = folderWith(with(sampleSegments(t), 4, segmentHeader)).files, 0
	_, err = NewFolder(directory, FolderConfig{}).Recover()
	require.ErrorContains(t, err, "missing", "nothing else may change the folder during a recovery")
}

func TestTheDoubtOutlastsALogThatIsOverTheCap(t *testing.T) {
	old, _ := written(t, history())
	config := FolderConfig{MaxBytes: 900, SegmentBytes: 500}
	for failAt := 1; ; failAt++ {
		directory := folderWith(map[string][]byte{"v1.commitlog": old})
		directory.failAt = failAt
		_, failure := NewFolder(directory, config).Recover()
		directory.failAt = 0
		directory.cutPower(rand.New(rand.NewPCG(uint64(failAt), 3)))
		inDoubt, err := NewFolder(directory, config).Recover()
		require.NoError(t, err)
		require.Equal(t, inDoubtAfter(len(history())), inDoubt)
		require.LessOrEqual(t, directory.bytes(), config.MaxBytes)
		if failure == nil {
			return
		}
	}
}

func TestAVersion1LogIsSyncedBeforeItIsContinued(t *testing.T) {
	old, _ := written(t, history())
	for seed := range uint64(10) {
		directory := folderWith(map[string][]byte{"v1.commitlog": nil})
		directory.files["v1.commitlog"].versions = [][]byte{header, old}
		recoveredFolder(t, directory, FolderConfig{})
		directory.cutPower(rand.New(rand.NewPCG(seed, 4)))
		require.Equal(t, old, directory.contents()["v1.commitlog"])
	}
}

func TestAFullDiskDoesNotEndTheDoubt(t *testing.T) {
	directory := folderWith(sampleSegments(t))
	log := recoveredFolder(t, directory, FolderConfig{})
	directory.failAt, directory.failLate = directory.calls+1, true
	require.ErrorIs(t, log.Append(&Record{Kind: Start}), syscall.ENOSPC)

	log = NewFolder(directory, FolderConfig{})
	for range 2 {
		inDoubt, err := log.Recover()
		require.NoError(t, err)
		require.Equal(t, inDoubtAfter(len(history())), inDoubt)
		directory.failAt = directory.calls + 1 // The second Recover makes no call.
	}
}

// TestCutFramesDoNotComeBack writes again the very record that was lost, so that the stale one after it would fit the chain.
func TestCutFramesDoNotComeBack(t *testing.T) {
	directory, config := folderWith(nil), FolderConfig{Policy: SyncNever}
	log := recoveredFolder(t, directory, config)
	recordsAt := log.file.size
	store(t, log, history()[:2]...)
	torn := bytes.Clone(directory.contents()[segmentName(1)])
	torn[recordsAt+5]++
	for seed := range uint64(30) {
		directory = folderWith(with(directory.contents(), 1, torn))
		store(t, recoveredFolder(t, directory, config), history()[0])
		directory.cutPower(rand.New(rand.NewPCG(seed, 2)))
		records, _, err := readFolder(directory)
		require.NoError(t, err)
		require.LessOrEqual(t, len(records), 1)
	}
}
