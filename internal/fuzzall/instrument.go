package main

import (
	"bytes"
	"context"
	"fmt"
	"go/ast"
	"os/exec"
	"slices"
	"strings"
)

// directive, in a target's comment, is followed by the packages under test, as patterns from the module's root.
const directive = "//fuzzall:instrument "

// everything stands for what go test -fuzz instruments, which is nearly every package in the program.
const everything = "all"

func declaredPatterns(f *ast.FuncDecl) (patterns []string) {
	if f.Doc == nil {
		return nil
	}
	for _, comment := range f.Doc.List {
		if list, found := strings.CutPrefix(comment.Text, directive); found {
			patterns = append(patterns, strings.Fields(list)...)
		}
	}
	return patterns
}

// underTest lists the import paths of the target's patterns. If it has none, they are
// its own package and those of the module that this imports, leaving out what only tests import.
func (t target) underTest(ctx context.Context) ([]string, error) {
	dir, args := t.root, append([]string{"list"}, t.patterns...)
	if len(t.patterns) == 0 {
		dir, args = t.dir, []string{"list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "."}
	}
	paths, err := goCommand(ctx, dir, args...)
	return strings.Fields(paths), err
}

// build compiles the target's tests into a program, with counters in the packages under test.
func (t target) build(ctx context.Context, program string, flags ...string) error {
	args := append([]string{"test", "-c", "-o", program}, flags...)
	if slices.Contains(t.patterns, everything) {
		args = append(args, "-fuzz="+t.regexp())
	} else {
		paths, err := t.underTest(ctx)
		if err != nil {
			return err
		}
		for _, path := range paths {
			// This is what -fuzz passes for every package. The flag is internal to the compiler, so readOutcome looks for its effect.
			args = append(args, "-gcflags="+path+"=-d=libfuzzer")
		}
	}
	_, err := goCommand(ctx, t.dir, args...)
	return err
}

func goCommand(ctx context.Context, dir string, args ...string) (stdout string, err error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir, command.Stderr = dir, &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%sgo %s: %w", &stderr, args[0], err)
	}
	return strings.TrimSpace(string(output)), nil
}
