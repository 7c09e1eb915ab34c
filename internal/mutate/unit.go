package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/doorbell/doorbell/internal/mutate/source"
)

// leastTestLimit is how long a package's tests may always take under a mutant.
const leastTestLimit = 20 * time.Second

// unitTargets has one package in place of the trusted base.
func unitTargets(folder string) []source.Target {
	return []source.Target{{Folder: filepath.ToSlash(filepath.Clean(folder))}}
}

// take returns so many of the mutants. The choice goes by a hash of their names, so most of it outlasts a change to the code.
func take(count int, all []*mutant) []*mutant {
	return slices.SortedFunc(slices.Values(all), func(a, b *mutant) int {
		first, second := sha256.Sum256([]byte(a.name)), sha256.Sum256([]byte(b.name))
		return bytes.Compare(first[:], second[:])
	})[:min(count, len(all))]
}

// runUnit tries mutants of a package against that package's own tests, one at a time.
func (j *job) runUnit(out io.Writer, chosen []*mutant) (survivors []string, err error) {
	folder, err := os.MkdirTemp("", "doorbell-mutate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	r := runner{root: j.root, folder: folder}
	if err := writeToggled(r.path("overlay"), j.all); err != nil {
		return nil, err
	}
	if _, err := command(j.root, "go", "test", "-vet=off", "-c", "-overlay", r.path("overlay"), "-o", r.path("tests"), "./"+j.unit); err != nil {
		return nil, err
	}
	began := time.Now()
	if failure, err := r.runTests(j.unit, 0, maxTrialTime); err != nil || failure != "" {
		return nil, errors.Join(fmt.Errorf("the real code does not pass: %s", failure), err)
	}
	limit, tried := max(3*time.Since(began), leastTestLimit), 0
	for _, m := range chosen {
		// A lost lock needs the race detector.
		if m.rule == source.Unlock || m.compile() != nil {
			continue
		}
		failure, err := r.runTests(j.unit, m.code.ID, limit)
		if err != nil {
			return survivors, err
		}
		if tried++; failure == "" {
			survivors = append(survivors, m.name+" survives")
		} else {
			fmt.Fprintf(out, "%s is caught by %s\n", m.name, failure)
		}
	}
	fmt.Fprintf(out, "the tests of %s catch %d of %d mutants\n", j.unit, tried-len(survivors), tried)
	return survivors, nil
}

var failureLine = regexp.MustCompile(`(?m)^(?:--- FAIL: (\S+)|(panic: .*|fatal error: .*))`)

// runTests returns what failed, or nothing if all passed.
func (r *runner) runTests(packageFolder string, id int, limit time.Duration) (failure string, err error) {
	// A test that dies leaves its files behind.
	scratch, err := os.MkdirTemp(r.folder, "")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	// The shell keeps a mutant that grows for ever to 2 GiB of memory.
	tests := exec.Command("sh", "-c", `ulimit -d 2097152 && exec "$@"`, "sh", r.path("tests"), "-test.failfast", "-test.timeout", limit.String())
	tests.Dir, tests.Env = filepath.Join(r.root, packageFolder), append(os.Environ(), "TMPDIR="+scratch, mutantVariable(id))
	tests.WaitDelay = time.Second
	output, err := tests.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		return "", err
	}
	if line := failureLine.FindSubmatch(output); line != nil {
		return string(line[1]) + string(line[2]), nil
	}
	return err.Error(), nil
}
