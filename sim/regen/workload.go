package regen

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/doorbell/doorbell/sim/workload"
)

const (
	// sampleBytes is how much of a workload is in a generator's prompt, and playedRequests how much it can play.
	// The gate times no more than that.
	sampleBytes    = 16 << 10
	playedRequests = 8192
	// leastHalf is the fewest requests that a figure of speed means anything on.
	leastHalf = 128
)

// halves returns the part of the workload that a generator learns of, and the part that is held
// back from it, if the plan has one held back. Each is in one piece, so a sequential run stays one.
func (b *Blueprint) halves() (shown, heldBack *workload.Workload, err error) {
	if b.Plan.Improve == "" {
		return b.Workload, nil, nil
	}
	if b.Workload == nil {
		return nil, nil, fmt.Errorf("the plan improves %s, which needs a workload, so that part of it can be held back; give --workload", b.Plan.Improve)
	}
	count := b.Workload.Requests()
	if count < 2*leastHalf {
		return nil, nil, fmt.Errorf("the workload has %d requests, and holding half of it back needs at least %d", count, 2*leastHalf)
	}
	if shown, err = partOf(b.Workload, 0, count/2); err != nil {
		return nil, nil, err
	}
	if heldBack, err = partOf(b.Workload, count/2, count); err != nil {
		return nil, nil, err
	}
	if operation := b.Plan.Improve.Operation(); operation != "" && !(hasOperation(shown, operation) && hasOperation(heldBack, operation)) {
		return nil, nil, fmt.Errorf("the plan improves %s, so each half of the workload needs a %s", b.Plan.Improve, operation)
	}
	return shown, heldBack, nil
}

func hasOperation(w *workload.Workload, name string) (found bool) {
	_ = w.CheckKinds(func(r workload.Request) error { // It has no error but ours.
		found = found || r.Verb.String() == name
		return nil
	})
	return found
}

// partOf returns the requests from first up to end, in bounded memory.
func partOf(w *workload.Workload, first, end uint64) (*workload.Workload, error) {
	file, out := io.Pipe()
	defer file.Close()
	go func() { out.CloseWithError(writePart(out, w, first, end)) }()
	return workload.Read("a part of the workload", file)
}

func writePart(to io.Writer, w *workload.Workload, first, end uint64) (err error) {
	out := bufio.NewWriter(to)
	fmt.Fprintln(out, "doorbell-workload 1")
	var stretch []workload.Request
	for seed, at := uint64(1), uint64(0); at < min(end, w.Requests()); seed++ {
		if stretch, err = w.AppendStretch(stretch[:0], seed); err != nil {
			return err
		}
		for _, request := range stretch {
			if first <= at && at < end {
				fmt.Fprintln(out, request)
			}
			at++
		}
	}
	fmt.Fprintln(out, "end")
	return out.Flush()
}

// workloadFiles returns the start of a workload as a file that can be played, and the whole lines at the start of that.
func workloadFiles(w *workload.Workload) (played, sample []byte, err error) {
	var file bytes.Buffer
	err = writePart(&file, w, 0, playedRequests)
	sample = file.Bytes()[:min(file.Len(), sampleBytes)]
	return file.Bytes(), sample[:bytes.LastIndexByte(sample, '\n')+1], err
}
