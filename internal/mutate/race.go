package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// Stress tests under the race detector judge the lock mutants, which no run of one goroutine can.
var stressPackages = []string{"./internal/mutate/stress", "./mediator"}

const stressTests = "Stress|^TestRacing"

// buildStress also demands that the real code passes.
func (b *runner) buildStress() error {
	for i, folder := range stressPackages {
		if _, err := command(b.root, "go", "test", "-race", "-vet=off", "-c", "-overlay", b.path("overlay"), "-o", b.stressProgram(i), folder); err != nil {
			return err
		}
		if b.alone {
			continue
		}
		if output, err := b.stress(i, 0); err != nil || !strings.Contains(output, "--- PASS") {
			return fmt.Errorf("no stress test of %s passes on the real code:\n%s", folder, output)
		}
	}
	return nil
}

func (b *runner) stressProgram(i int) string { return b.path(fmt.Sprint("stress", i)) }

func (b *runner) stress(i, id int) (string, error) {
	test := exec.Command(b.stressProgram(i), "-test.v", "-test.run", stressTests, "-test.timeout", "2m")
	test.Env = append(os.Environ(), "GORACE=halt_on_error=1", mutantVariable(id))
	output, err := test.CombinedOutput()
	return string(output), err
}

func (b *runner) race(id int) (outcome trial.Result, err error) {
	if err := b.buildStressOnce(); err != nil {
		return outcome, err
	}
	for i, folder := range stressPackages {
		switch output, err := b.stress(i, id); {
		case strings.Contains(output, "DATA RACE"):
			return trial.Result{Detection: trial.Detection{Strength: trial.Violated, Note: "the race detector, in " + folder}}, nil
		case err != nil:
			outcome.Detection = trial.Detection{Strength: trial.Crashed, Note: "the stress test of " + folder}
		}
	}
	return outcome, nil
}
