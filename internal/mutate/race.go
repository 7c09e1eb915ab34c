package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// stressPackages have the stress tests that catch lock mutants under the race detector. No run in
// one goroutine can.
var stressPackages = []string{"./internal/mutate/stress", "./mediator"}

const stressTests = "Stress|^TestRacing"

// buildStress builds the stress tests, and checks that the real code passes them.
func (r *runner) buildStress() error {
	for i, folder := range stressPackages {
		if _, err := command(r.root, "go", "test", "-race", "-vet=off", "-c", "-overlay", r.path("overlay"), "-o", r.stressProgram(i), folder); err != nil {
			return err
		}
		if r.alone {
			continue
		}
		if output, err := r.stress(i, 0); err != nil || !strings.Contains(output, "--- PASS") {
			return fmt.Errorf("no stress test of %s passes on the real code:\n%s", folder, output)
		}
	}
	return nil
}

func (r *runner) stressProgram(i int) string { return r.path(fmt.Sprint("stress", i)) }

func (r *runner) stress(i, id int) (string, error) {
	test := exec.Command(r.stressProgram(i), "-test.v", "-test.run", stressTests, "-test.timeout", "2m")
	test.Env = append(os.Environ(), "GORACE=halt_on_error=1", mutantVariable(id))
	output, err := test.CombinedOutput()
	return string(output), err
}

func (r *runner) race(id int) (outcome trial.Result, err error) {
	if err := r.buildStressOnce(); err != nil {
		return outcome, err
	}
	for i, folder := range stressPackages {
		switch output, err := r.stress(i, id); {
		case strings.Contains(output, "DATA RACE"):
			return trial.Result{Detection: trial.Detection{Strength: trial.Violated, Note: "the race detector, in " + folder}}, nil
		case err != nil:
			outcome.Detection = trial.Detection{Strength: trial.Crashed, Note: "the stress test of " + folder}
		}
	}
	return outcome, nil
}
