package check

import (
	"math/rand/v2"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

type blockLie int

const (
	blockHonest blockLie = iota
	blockIgnoresFlush
	blockIgnoresFUA
	blockMisdirectsWrites
	blockDropsWrites
	blockReturnsOldData
	blockTearsAtomicWrites
)

type blockWorkload struct {
	requests, blocks, pending int
	// troubled turns on errors, resets, crashes and power cuts.
	troubled bool
	lie      blockLie
}

// fakeSystem is a tiny device, with a mediator that keeps the rules, and clients.
type fakeSystem struct {
	*blockScript
	blockWorkload
	random *rand.Rand
	// Each block as it reads, as the media holds it, and as it read before its last change.
	visible, stored, previous []trace.Run
	jobs                      []*fakeRequest
}

// fakeRequest is a pending request.
type fakeRequest struct {
	*trace.Submit
	done      trace.Blocks
	data      []trace.Run
	lackedFUA bool
	// The outstanding command, if doorbell is set.
	doorbell      *trace.Doorbell
	op            trace.Op
	first, end    int
	fua, executed bool
	status        trace.Status
}

func blockSimulate(seed uint64, workload blockWorkload) *trace.Trace {
	w := &fakeSystem{blockScript: newBlockScript(), blockWorkload: workload, random: rand.New(rand.NewPCG(seed, 0))}
	w.Setup.AtomicBlocks = trace.Blocks(1 + w.random.IntN(6))
	w.Setup.VolatileCache, w.Setup.TrustFUA = !w.oneIn(5), !w.oneIn(5)
	w.Setup.Deallocated = trace.Content(w.random.IntN(3))
	w.Setup.Initial = blockPick(w.oneIn(3), trace.Unknown, trace.Zeros)
	for range w.blocks {
		w.visible = append(w.visible, w.plain(w.Setup.Initial, trace.Unknown))
	}
	w.stored, w.previous = slices.Clone(w.visible), slices.Clone(w.visible)
	for left := workload.requests; left > 0 || len(w.jobs) > 0; {
		switch {
		case w.troubled && w.oneIn(60):
			w.trouble()
		case left > 0 && len(w.jobs) < w.pending && (len(w.jobs) == 0 || w.oneIn(2)):
			w.call()
			left--
		default:
			w.advance(w.jobs[w.random.IntN(len(w.jobs))])
		}
	}
	w.audit()
	return &w.Trace
}

func (w *fakeSystem) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *fakeSystem) lies(lie blockLie) bool { return w.lie == lie && w.oneIn(3) }

// plain is a block of the given content; for Unknown, of any from least up to Ones.
func (w *fakeSystem) plain(content, least trace.Content) trace.Run {
	if content == trace.Unknown {
		content = least + trace.Content(w.random.IntN(int(trace.Ones-least)+1))
	}
	return trace.Run{Blocks: 1, Content: content}
}

func (w *fakeSystem) call() {
	ops := [...]trace.Op{trace.Read, trace.Read, trace.Read, trace.Write, trace.Write, trace.Write, trace.Write,
		trace.Flush, trace.WriteZeroes, trace.Discard}
	op, blocks := ops[w.random.IntN(len(ops))], 1+w.random.IntN(8)
	r := w.submit(op, trace.LBA(w.random.IntN(w.blocks-blocks+1)), trace.Blocks(blocks))
	r.Durable = (op == trace.Write || op == trace.WriteZeroes) && w.oneIn(4)
	if op == trace.Flush {
		r.LBA, r.Blocks = 0, 0
	}
	w.jobs = append(w.jobs, &fakeRequest{Submit: r})
}

func (w *fakeSystem) advance(j *fakeRequest) {
	switch {
	case j.doorbell == nil:
		w.issue(j)
	case !j.executed:
		w.execute(j, w.troubled && w.oneIn(8))
	default:
		w.retire(j)
	}
}

func (w *fakeSystem) issue(j *fakeRequest) {
	blocks := j.Blocks - j.done
	if j.op = blockPick(blocks == 0, trace.Flush, j.Op); blocks > 1 && w.oneIn(4) {
		blocks = 1 + trace.Blocks(w.random.IntN(int(blocks)))
	}
	j.first = int(j.LBA) + int(j.done)
	j.end = j.first + int(blocks)
	for _, other := range w.jobs {
		overlap := other.doorbell != nil && max(j.first, other.first) < min(j.end, other.end)
		if overlap && (j.op != trace.Read || other.op != trace.Read) {
			return
		}
	}
	j.fua, j.executed = j.Durable && !w.oneIn(3), false
	j.lackedFUA = j.lackedFUA || !j.fua || !w.Setup.TrustFUA
	j.doorbell = w.ring(j.Submit, j.op, trace.LBA(j.first), blocks, j.fua)
}

func (w *fakeSystem) execute(j *fakeRequest, fails bool) {
	j.executed, j.status = true, blockPick(fails, blockWriteFault, 0)
	switch {
	case j.op == trace.Read && !fails:
		j.data = blockAppendRuns(j.data, blockPick(w.lies(blockReturnsOldData), w.previous, w.visible)[j.first:j.end])
	case j.op == trace.Flush && !fails && w.lie != blockIgnoresFlush:
		copy(w.stored, w.visible)
	case j.op != trace.Read && j.op != trace.Flush:
		w.change(j, fails)
	}
	if lba := w.random.IntN(w.blocks); w.oneIn(2) {
		w.stored[lba] = w.visible[lba] // The cache writes back when it likes.
	}
}

func (w *fakeSystem) change(j *fakeRequest, fails bool) {
	atomic := j.op == trace.Write && j.end-j.first <= int(w.Setup.AtomicBlocks) && w.lie != blockTearsAtomicWrites
	if fails && atomic && w.oneIn(2) || w.lies(blockDropsWrites) {
		return
	}
	stray := blockPick(w.lies(blockMisdirectsWrites), 1, 0)
	for lba := j.first; lba < j.end; lba++ {
		content := blockPick(j.op == trace.Write, blockStamps(j.Submit, trace.LBA(lba), 1), blockZeros(1))
		switch piecemeal := fails && !atomic; {
		case (piecemeal || j.op == trace.Discard) && w.oneIn(3):
			continue
		case j.op == trace.Discard:
			content = w.plain(w.Setup.Deallocated, trace.Zeros)
		case piecemeal && w.lie != blockTearsAtomicWrites && w.oneIn(3):
			content = blockTorn(1)
		}
		at := (lba + stray) % w.blocks
		w.previous[at], w.visible[at] = w.visible[at], content
		if !w.Setup.VolatileCache || j.fua && w.Setup.TrustFUA && w.lie != blockIgnoresFUA {
			w.stored[at] = content
		}
	}
}

func (w *fakeSystem) retire(j *fakeRequest) {
	w.complete(j.doorbell, j.status)
	if j.doorbell = nil; j.status != 0 {
		w.abandon(j)
		return
	}
	j.done += trace.Blocks(j.end - j.first)
	if j.op == trace.Flush || j.done == j.Blocks && !(j.Durable && j.lackedFUA) {
		w.finish(j, trace.OK, j.done)
	}
}

func (w *fakeSystem) abandon(j *fakeRequest) {
	if j.done > 0 && j.done < j.Blocks {
		w.finish(j, trace.Short, j.done)
	} else {
		w.finish(j, trace.Failed, 0)
	}
}

func (w *fakeSystem) finish(j *fakeRequest, outcome trace.Outcome, done trace.Blocks) {
	w.add(&trace.Result{Request: j.Request, Outcome: outcome, Done: done, Data: j.data})
	w.jobs = slices.DeleteFunc(w.jobs, func(other *fakeRequest) bool { return other == j })
}

// trouble is a reset, a crash or a power cut, each of which interrupts all commands.
func (w *fakeSystem) trouble() {
	var interrupted []*fakeRequest
	for _, j := range w.jobs {
		if j.doorbell != nil {
			interrupted = append(interrupted, j)
			if !j.executed {
				w.execute(j, true)
			}
		}
	}
	switch w.random.IntN(3) {
	case 0:
		w.add(&trace.Reset{}, &trace.Halted{})
		for _, j := range interrupted {
			w.abandon(j)
		}
	case 1:
		w.jobs = nil
		w.restart()
	default:
		w.jobs = nil
		w.cut()
		copy(w.visible, w.stored)
		if !w.oneIn(3) {
			w.audit()
		}
	}
}

func (w *fakeSystem) audit() {
	for lba := 0; lba < w.blocks; lba += 64 {
		w.read(trace.LBA(lba), blockAppendRuns(nil, w.visible[lba:min(lba+64, w.blocks)])...)
	}
}

func blockAppendRuns(runs, blocks []trace.Run) []trace.Run {
	for _, b := range blocks {
		if len(runs) > 0 {
			last := &runs[len(runs)-1]
			follows := b.Content != trace.Stamp || b.Writer == last.Writer && b.LBA == last.LBA+trace.LBA(last.Blocks)
			if b.Content == last.Content && follows {
				last.Blocks++
				continue
			}
		}
		runs = append(runs, b)
	}
	return runs
}
