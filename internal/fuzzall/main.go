// Fuzzall runs every fuzz target of the module in turn, since go test takes one at a time.
//
//	go run ./internal/fuzzall [-time 10s] [-workers N] [-match REGEXP] [-instrument PACKAGES] [-list] [packages]
//
// -time is for each target, and -match is tested against FOLDER/NAME. It prints each target's
// verdict and executions, and continues after a finding. It exits with 1 if there was a finding,
// with 2 on bad usage, and with 3 if a target could not be built or run.
//
// It gives coverage counters only to the packages under test, which makes fuzzing several times
// as fast. They are the target's package and those of the module that it imports, unless a line
// "//fuzzall:instrument PACKAGES" in the target's comment, or -instrument, names others. Both take
// patterns from the module's root, or "all" for what go test -fuzz would instrument.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	exitClean = iota
	exitFinding
	exitUsage
	exitNotRun
)

type settings struct {
	each    time.Duration
	workers int
	match   *regexp.Regexp
	list    bool
	// patterns name the packages, as for go test.
	patterns []string
	// instrument, if set, replaces every target's own choice of packages.
	instrument []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func parseFlags(args []string, stderr io.Writer) (s settings, err error) {
	flags := flag.NewFlagSet("fuzzall [flags] [packages]", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.DurationVar(&s.each, "time", 10*time.Second, "how long to fuzz each target")
	flags.IntVar(&s.workers, "workers", runtime.GOMAXPROCS(0), "how many processes fuzz at once")
	flags.BoolVar(&s.list, "list", false, "only list the targets")
	match := flags.String("match", "", "take only the targets whose FOLDER/NAME matches this `regexp`")
	instrument := flags.String("instrument", "", "give counters to these `packages`, separated by commas, or to all")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	if s.each <= 0 || s.workers <= 0 {
		return s, errors.New("-time and -workers must be above zero")
	}
	if s.patterns = flags.Args(); len(s.patterns) == 0 {
		s.patterns = []string{"./..."}
	}
	s.instrument = strings.Fields(strings.ReplaceAll(*instrument, ",", " "))
	s.match, err = regexp.Compile(*match)
	return s, err
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	s, err := parseFlags(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return exitClean
	}
	var targets []target
	if err == nil {
		targets, err = findTargets(ctx, ".", s.patterns)
	}
	targets = slices.DeleteFunc(targets, func(t target) bool { return !s.match.MatchString(t.String()) })
	if err == nil && len(targets) == 0 {
		err = errors.New("no fuzz target matches")
	}
	if err != nil {
		fmt.Fprintln(stderr, "fuzzall:", err)
		return exitUsage
	}
	if s.list {
		for _, t := range targets {
			fmt.Fprintln(stdout, t)
		}
		return exitClean
	}
	return fuzzEach(ctx, targets, s, stdout)
}

func fuzzEach(ctx context.Context, targets []target, s settings, stdout io.Writer) int {
	counts := map[verdict]int{}
	for _, t := range targets {
		if len(s.instrument) > 0 {
			t.patterns = s.instrument
		}
		o := t.fuzz(ctx, s)
		counts[o.verdict]++
		fmt.Fprintf(stdout, "%-8s %-44s %11d executions\n", o.verdict, t, o.executions)
		if o.verdict != clean {
			fmt.Fprint(stdout, o.output)
		}
	}
	fmt.Fprintf(stdout, "%d clean, %d with a finding, %d not run\n", counts[clean], counts[finding], counts[notRun])
	switch {
	case counts[finding] > 0:
		return exitFinding
	case counts[notRun] > 0:
		return exitNotRun
	}
	return exitClean
}
