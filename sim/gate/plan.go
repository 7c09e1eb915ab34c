package gate

import (
	"fmt"

	"github.com/doorbell/doorbell/sim/scenario"
)

// trial is one run: a scenario, or else a seed.
type trial struct {
	name   string
	script *scenario.Scenario
	seed   uint64
	// calm is a seed without faults, and is measured.
	calm bool
	// twice has it run again, to see that the driver is deterministic.
	twice bool
}

// stage makes its trials on demand, since there may be any number of seeds.
type stage struct {
	name  string
	count int
	trial func(i int) trial
	// long has it start before all others, to run beside them.
	long bool
}

const (
	// The measures come from seeds of their own, so that a bound means the same whichever the campaign runs.
	calmSeeds     = 48
	firstCalmSeed = 1_000_000_001

	calmStage, enduranceStage = "calm", "endurance"

	repeatEvery = 16
)

// plan puts first the stages whose failures are the easiest to understand.
func plan(c *Config) ([]stage, error) {
	if len(c.Scenarios) > 0 {
		var given []*scenario.Scenario
		for _, script := range c.Scenarios {
			given = append(given, recast(script))
		}
		return []stage{scripted("scenarios", given)}, nil
	}
	workloads, err := corpusWorkloads(c)
	long := scripted(enduranceStage, endurance(c))
	long.long = true
	return []stage{
		scripted("edges", edges(c)),
		scripted("corpus", workloads),
		{name: calmStage, count: calmSeeds, trial: func(i int) trial {
			seed := firstCalmSeed + uint64(i)
			return trial{name: fmt.Sprint("calm seed ", seed), seed: seed, calm: true}
		}},
		{name: "faults", count: int(c.Seeds), trial: func(i int) trial {
			seed := c.FirstSeed + uint64(i)
			return trial{name: fmt.Sprint("seed ", seed), seed: seed}
		}},
		long,
	}, err
}

func scripted(name string, scripts []*scenario.Scenario) stage {
	return stage{name: name, count: len(scripts), trial: func(i int) trial { return trial{name: scripts[i].File, script: scripts[i]} }}
}

func (s *stage) at(i int) *trial {
	t := s.trial(i)
	t.twice = !s.long && i%repeatEvery == 0
	return &t
}
