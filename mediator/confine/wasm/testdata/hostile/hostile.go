// Package hostile is a driver that does what a verdict's Field names, with its Clause as the argument.
package hostile

import (
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
)

// New returns the driver.
func New() driver.Driver { return &hostile{} }

type hostile struct {
	events int
	hoard  [][]byte
}

func (h *hostile) Handle(event driver.Event, out driver.Sender) {
	h.events++
	say := func(values ...any) { out.Propose(&driver.Proposal{Side: fmt.Append(nil, values...)}) }
	switch order := event.(*driver.Verdict); order.Field {
	case "read":
		content, err := os.ReadFile(order.Clause)
		say(string(content), err)
	case "write":
		say(os.WriteFile(order.Clause, []byte("overwritten"), 0o600))
	case "surroundings":
		say(len(os.Args), len(os.Environ()), time.Now().Year())
	case "state":
		keys := ""
		for key := range map[string]bool{"a": true, "b": true, "c": true, "d": true, "e": true, "f": true} {
			keys += key
		}
		say(h.events, time.Now().UnixNano(), rand.Text(), keys, fmt.Sprintf("%p", &keys))
	case "sleep":
		start := time.Now()
		time.Sleep(1000 * time.Hour)
		say(time.Since(start).Round(time.Hour))
	case "sleep for ever":
		for {
			time.Sleep(time.Second)
		}
	case "spin":
		for i := 0; ; i++ {
			if i%1_000_000 == 0 {
				println(i)
			}
		}
	case "deadlock":
		select {}
	case "hoard":
		for range order.Want {
			h.hoard = append(h.hoard, make([]byte, 1<<20))
		}
		say(len(h.hoard))
	case "churn":
		done := make(chan int)
		go func() {
			for range order.Want {
				h.hoard = [][]byte{make([]byte, 1000)}
			}
			close(done)
		}()
		<-done
	case "collections":
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		say(stats.NumGC > 0)
	case "recurse":
		say(recurse(order.Want))
	case "print":
		for range order.Want {
			fmt.Println(order.Clause)
		}
	case "observe":
		for range order.Want {
			out.Observe(1)
		}
	case "side":
		out.Propose(&driver.Proposal{Side: make([]byte, order.Want)})
	case "panic":
		panic(order.Clause)
	}
}

func recurse(depth uint64) uint64 {
	var frame [64]uint64
	if depth > 0 {
		frame[depth%64] = recurse(depth-1) + 1
	}
	return frame[depth%64]
}
