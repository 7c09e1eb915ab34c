package gate

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
)

// stopGrace is how long the gate waits for the runs that it no longer needs. A confined
// driver's ends at its next event; a Go value that spins cannot be stopped.
const stopGrace = time.Second

// maxAhead is how many runs a job may be ahead of the count.
const maxAhead = 4

// errand is a trial on its way to a worker and back.
type errand struct {
	trial   *trial
	outcome *outcome
	err     error
	done    chan struct{}
}

// runStages has trials run side by side, and counts them in their order. So where
// the gate stops, and all that it reports, is the same for any number of jobs.
func runStages(ctx context.Context, factory driver.Factory, config *Config, stages []stage, sum *tally) error {
	jobs := cmp.Or(config.Jobs, runtime.GOMAXPROCS(0))
	ctx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer func() {
		stop()
		waitAWhile(&workers)
	}()

	toDo, inOrder := make(chan *errand), make(chan *errand, maxAhead*jobs)
	workers.Go(func() { handOut(ctx, stages, jobs > 1, toDo, inOrder) })
	for range jobs {
		workers.Go(func() { serve(ctx, factory, config, toDo) })
	}
	for e := range inOrder {
		select {
		case <-e.done:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
		if e.err != nil {
			return e.err
		}
		if sum.add(e.trial, e.outcome); config.OnProgress != nil {
			config.OnProgress(sum.result.Runs, sum.planned)
		}
		if sum.finished {
			break
		}
	}
	return nil
}

// handOut sends every trial to the workers and, in the order of the stages, to the one who counts.
func handOut(ctx context.Context, stages []stage, longFirst bool, toDo, inOrder chan<- *errand) {
	defer close(toDo)
	defer close(inOrder)
	send := func(to chan<- *errand, e *errand) {
		select {
		case to <- e:
		case <-ctx.Done():
		}
	}
	start := func(t *trial) *errand {
		e := &errand{trial: t, done: make(chan struct{})}
		send(toDo, e)
		return e
	}
	early := map[string]*errand{}
	for _, s := range stages {
		if s.long && longFirst && s.count == 1 {
			early[s.name] = start(s.at(0))
		}
	}
	for _, s := range stages {
		for i := 0; i < s.count && ctx.Err() == nil; i++ {
			if e := early[s.name]; e != nil {
				send(inOrder, e)
			} else {
				send(inOrder, start(s.at(i)))
			}
		}
	}
}

// serve does errands until there are no more. A panic that a run did not catch, as in a check, costs that run alone.
func serve(ctx context.Context, factory driver.Factory, config *Config, toDo <-chan *errand) {
	b := newBench(ctx, factory, config)
	for e := range toDo {
		func() {
			defer close(e.done)
			defer func() {
				if cause := recover(); cause != nil {
					b, e.outcome = newBench(ctx, factory, config), &outcome{inconclusive: []string{fmt.Sprint("the simulator panicked: ", cause)}}
				}
			}()
			e.outcome, e.err = b.run(e.trial)
		}()
	}
}

func waitAWhile(workers *sync.WaitGroup) {
	ended := make(chan struct{})
	go func() {
		workers.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(stopGrace):
	}
}
