package job

import (
	"cmp"
	"encoding/json"
	"time"
)

// workUntilCut returns only if a case fails first. The first cut strikes everything at once, the journal too.
// The last strikes only plain writes.
func (t *builtIn) workUntilCut() error {
	var busy []func()
	if t.Boot < Cuts {
		busy = append(busy, t.Names.busyWork)
		for _, w := range append(t.raw, t.files...) {
			busy = append(busy, w.busyWork(everyKind))
		}
	} else {
		if !t.report(Case{Name: "flush and FUA before the last cut"}, t.makeLastPromises()) {
			return nil
		}
		for _, w := range t.raw {
			busy = append(busy, w.busyWork([]kind{write}))
		}
	}
	text, err := json.Marshal(t.expected)
	if err != nil {
		return err
	}
	for _, task := range busy {
		go task()
	}
	t.requestCut(text)
	awaitCut()
	return nil
}

// makeLastPromises ends with no flush that succeeds, since one would make up for a broken promise.
func (t *builtIn) makeLastPromises() error {
	stage := func(count int, kinds ...kind) error {
		return together(t.raw, func(w *worker) error { return w.work(count, kinds) })
	}
	// The first two workers are on different processors, so the last flush is not in the queue of the writes that it must cover.
	err := cmp.Or(t.unmount(), stage(8, write), stage(1, flush), together(t.raw[1:2], func(w *worker) error { return w.work(16, []kind{write}) }))
	if err == nil {
		_, err = t.flushForAll()
	}
	if t.HasFinalErrors {
		// The host takes a moment to hear this. A driver that hides the failure loses writes that it called flushed.
		t.send(Event{FailFlushes: true})
		for isConfirmed, left := true, 10; isConfirmed && left > 0 && err == nil; left-- {
			time.Sleep(100 * time.Millisecond)
			if err = together(t.raw[2:], func(w *worker) error { return w.work(8, []kind{write}) }); err == nil {
				isConfirmed, err = t.flushForAll()
			}
		}
	}
	return cmp.Or(err, stage(32, durableWrite, durableWrite, write))
}

// flushForAll has the first worker flush, while the others are idle.
func (t *builtIn) flushForAll() (isConfirmed bool, err error) {
	err = together(t.raw[:1], func(w *worker) (err error) {
		isConfirmed, err = w.do(operation{kind: flush})
		return err
	})
	for _, w := range t.raw {
		w.expect(operation{kind: flush}, isConfirmed)
	}
	return isConfirmed, err
}

func awaitCut() {
	for {
		time.Sleep(time.Hour)
	}
}
