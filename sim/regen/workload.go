package regen

import (
	"bytes"
	"fmt"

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
	if shown, err = b.Workload.Part(0, count/2); err != nil {
		return nil, nil, err
	}
	if heldBack, err = b.Workload.Part(count/2, count); err != nil {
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

// workloadFiles returns the start of a workload as a file that can be played, and the whole lines at the start of that.
func workloadFiles(w *workload.Workload) (played, sample []byte, err error) {
	start, err := w.Part(0, playedRequests)
	if err != nil {
		return nil, nil, err
	}
	var file bytes.Buffer
	err = start.Write(&file)
	sample = file.Bytes()[:min(file.Len(), sampleBytes)]
	return file.Bytes(), sample[:bytes.LastIndexByte(sample, '\n')+1], err
}
