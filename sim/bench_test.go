package sim

import (
	"runtime"
	"testing"
	"time"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/generate"
)

// timedWork is one of the things that a benchmark compares. They take short turns,
// so that a machine whose speed drifts treats them alike.
type timedWork struct {
	// turn does some work, and returns how many requests or commands that was.
	turn  func() uint64
	done  uint64
	spent time.Duration
}

func (c *timedWork) perSecond() float64 { return float64(c.done) / c.spent.Seconds() }

// runInTurns measures processor time on one core, the garbage collector's included.
func runInTurns(b *testing.B, all ...*timedWork) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for b.Loop() {
		for _, c := range all {
			c.spent += testenv.ProcessorTime(func() { c.done += c.turn() })
		}
	}
}

// simulation does the given number of runs in each turn, each with its set-up, read-back, checks and
// digest. Only the client's requests count, and every run must pass.
func simulation(b *testing.B, runs int, draw generate.Drawer, options Options) *timedWork {
	var simulator Simulator
	var seed uint64
	return &timedWork{turn: func() (requests uint64) {
		for range runs {
			seed++
			result, err := simulator.runSeed(seed, options, draw, nil)
			if err != nil || result.Verdict != Pass {
				b.Fatalf("seed %d: %v, %+v", seed, err, result)
			}
			requests += result.Coverage.Requests
		}
		return requests
	}}
}

// benchmarkCase is a workload, and the checks that it runs with.
type benchmarkCase struct {
	name    string
	draw    generate.Drawer
	options Options
}

var withoutPorcupine = Options{Checks: check.Options{SkipLinearizability: true}}

// BenchmarkAgainstGopter compares the standard workload's requests a second with
// the commands a second of the test that a user would otherwise write.
func BenchmarkAgainstGopter(b *testing.B) {
	without, with := simulation(b, 30, generate.Standard, withoutPorcupine), simulation(b, 30, generate.Standard, Options{})
	bareMap := &timedWork{turn: func() uint64 {
		result, commands := checkMap(func() store { return bareMap{} })
		if !result.Passed() {
			b.Fatalf("the map fails: %+v", result)
		}
		return commands
	}}
	runInTurns(b, without, with, bareMap)
	b.ReportMetric(without.perSecond(), "requests/s")
	b.ReportMetric(with.perSecond(), "porcupine-requests/s")
	b.ReportMetric(bareMap.perSecond(), "gopter-commands/s")
	b.ReportMetric(without.perSecond()/bareMap.perSecond(), "ratio")
	b.ReportMetric(with.perSecond()/bareMap.perSecond(), "porcupine-ratio")
}

// BenchmarkLongRun reports how many times as long ten times the requests take, with every check.
func BenchmarkLongRun(b *testing.B) {
	ofLength := func(requests int) *timedWork {
		return simulation(b, 25_600/requests, generate.Standard, Options{Shape: Shape{Requests: requests}})
	}
	short, long, longer := ofLength(256), ofLength(2560), ofLength(25_600)
	runInTurns(b, short, long, longer)
	b.ReportMetric(10*short.perSecond()/long.perSecond(), "2560/256")
	b.ReportMetric(10*long.perSecond()/longer.perSecond(), "25600/2560")
}

// BenchmarkRequests has one workload at a time, for profiles.
func BenchmarkRequests(b *testing.B) {
	for _, c := range []benchmarkCase{
		{"standard/without-porcupine", generate.Standard, withoutPorcupine},
		{"standard/with-porcupine", generate.Standard, Options{}},
		{"honest/without-porcupine", generate.Standard, Options{Checks: withoutPorcupine.Checks, Shape: Shape{Honest: true}}},
		{"swarm/without-porcupine", generate.Draw, withoutPorcupine},
		{"swarm/with-porcupine", generate.Draw, Options{}},
	} {
		b.Run(c.name, func(b *testing.B) {
			runs := simulation(b, 1, c.draw, c.options)
			b.ReportAllocs()
			runs.spent = testenv.ProcessorTime(func() {
				for b.Loop() {
					runs.done += runs.turn()
				}
			})
			b.ReportMetric(runs.perSecond(), "requests/s")
		})
	}
}
