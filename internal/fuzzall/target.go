package main

import (
	"context"
	"fmt"
	"go/ast"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/tools/go/packages"
)

// target is a fuzz function.
type target struct {
	// dir is its package's, and folder the same within the module.
	dir, folder, name string
}

func (t target) String() string { return path.Join(t.folder, t.name) }

// findTargets reads the test files that this platform builds. It compiles none.
func findTargets(ctx context.Context, patterns []string) (targets []target, err error) {
	const mode = packages.NeedName | packages.NeedFiles | packages.NeedModule | packages.NeedForTest | packages.NeedSyntax
	loaded, err := packages.Load(&packages.Config{Context: ctx, Mode: mode, Tests: true}, patterns...)
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, fmt.Errorf("go list: %w", p.Errors[0])
		}
		for _, file := range p.Syntax {
			isTest := strings.HasSuffix(p.Fset.File(file.FileStart).Name(), "_test.go")
			for _, declaration := range file.Decls {
				if f, ok := declaration.(*ast.FuncDecl); ok && isTest && f.Recv == nil && targetName.MatchString(f.Name.Name) {
					folder := strings.TrimPrefix(strings.TrimPrefix(p.ForTest, p.Module.Path), "/")
					targets = append(targets, target{p.Dir, folder, f.Name.Name})
				}
			}
		}
	}
	return targets, err
}

var (
	targetName    = regexp.MustCompile(`^Fuzz(\P{Ll}|$)`)
	progressLine  = regexp.MustCompile(`(?m)^fuzz: .*\n`)
	executionsNow = regexp.MustCompile(`(?m)^fuzz: elapsed: \S+ execs: (\d+)`)
)

type verdict string

const (
	clean   verdict = "clean"
	finding verdict = "FINDING"
	notRun  verdict = "NOT RUN"
)

type outcome struct {
	verdict    verdict
	executions uint64
	// output is what go test said, without its progress.
	output string
}

const stopGrace = 10 * time.Second

func (t target) fuzz(ctx context.Context, s settings) outcome {
	// By default Go spends up to a minute on minimizing each input that it keeps.
	test := exec.CommandContext(ctx, "go", "test", "-run=^$", "-fuzz=^"+t.name+"$",
		"-fuzztime="+s.each.String(), "-fuzzminimizetime=0s", "-parallel="+strconv.Itoa(s.workers), ".")
	test.Dir, test.WaitDelay = t.dir, stopGrace
	test.Cancel = func() error { return test.Process.Signal(os.Interrupt) }
	output, err := test.CombinedOutput()
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return readOutcome(string(output), err)
}

// readOutcome calls a target clean only if it ended well and was seen to run.
func readOutcome(output string, err error) outcome {
	o := outcome{verdict: notRun, output: progressLine.ReplaceAllString(output, "")}
	for _, match := range executionsNow.FindAllStringSubmatch(output, -1) {
		o.executions, _ = strconv.ParseUint(match[1], 10, 64)
	}
	switch {
	case err == nil && o.executions > 0:
		o.verdict = clean
	case err != nil && strings.Contains(output, "--- FAIL"):
		o.verdict = finding
	case err != nil:
		o.output += err.Error() + "\n"
	}
	return o
}
