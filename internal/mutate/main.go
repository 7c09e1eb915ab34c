// Mutate breaks the trusted base and its specification in many small ways, and reports which of
// these mutants the simulator and the corpus catch. Unit tests do not count. It exits with 1 if a
// mutant survives that is not listed in survivors.txt, or a listed one is caught or gone.
//
//	go run ./internal/mutate                 # every mutant; it resumes where it was interrupted
//	go run ./internal/mutate --since main    # only mutants in code that has changed
//	go run ./internal/mutate --sample        # a fixed few, of which none may survive
//	go run ./internal/mutate --corpus        # each scenario fails under what it names
//	go run ./internal/mutate --planted       # the planted bugs, against the default run
//	go run ./internal/mutate --unit FOLDER   # another package's mutants, against its own tests
//	go run ./internal/mutate --help          # the other flags
//
// # Mutants
//
// Package source derives the mutants of the Go code in the variable targets, and names each
// package.Function/rule:subject, with ~2 for a second of the same name. A constant's subject is
// CONSTANT@CONTEXT, and a swap's is FIRST;SECOND. Package loosen weakens the embedded
// specification, as nvme.OPERATION/rule:subject. Each lists its rules.
//
// # Trials
//
// Shipped code holds no switch for mutants. The tool builds the program in ./worker once, with an
// -overlay in which every mutant is behind a run-time switch (package toggle). It also type-checks
// each mutant alone, so that those which do not compile are not counted. A first pass over the
// real code finds which runs each mutant could change, and only those are repeated for it.
//
// Each mutant meets the corpus and then seeds 1 to 1,000 (package trial), in a worker process with
// limits on processor time and memory. Mutants that drop a lock go to the stress tests under the
// race detector instead. Results are cached by the mutant's name and a digest of the worker's
// build.
//
// # Survivors
//
// survivors.txt lists each surviving mutant under a line "CLASS wrong-command=no: REASON". The
// tool fails on wrong-command=yes, and not on wrong-command=past-32-MiB. The classes and reasons
// are model-written arguments from the code, not proofs. For a new survivor, first try to catch it
// with a scenario, a move, a fault or a check.
//
// # The corpus
//
// Each scenario has a line "# fails-under: NAME", which names a mutant, a loosened specification,
// or a file such as specs/iommu-only.spec. --corpus verifies them all, and --suggest lists the
// mutants that a scenario catches and few others do. A scenario whose rule is kept by code that is
// not mutated, such as the commit log, names a mutant on the same path.
//
// # Other packages
//
// With --unit the mutants are those of one package, behind the same switch in a build of that
// package's tests. Nothing is cached, and survivors.txt plays no part.
//
// # Planted bugs
//
// A planted bug is a patch in testdata/planted. Each is applied to copies of its files, built into
// the worker with an -overlay, and meets the seeds of "doorbell run" and no corpus. Bugs that
// change only the bodies of functions share one build (source.Grafts).
// testdata/planted/excused.txt lists those that are missed, or fail fewer than 5 runs.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	module        = "github.com/doorbell/doorbell"
	togglePackage = module + "/internal/mutate/toggle"
	// campaignSeeds is the fixed campaign: seeds 1 to this.
	campaignSeeds = 1000
)

type options struct {
	only, overlay, since, match, cache, unit          string
	list, sample, corpus, suggest, shrink, keepCaught bool
	planted, countAll                                 bool
	seeds                                             uint64
	jobs, take                                        int
}

func (o options) cacheFolder(root string) string {
	return cmp.Or(o.cache, filepath.Join(root, "doorbell-out", "mutate"))
}

func main() {
	var o options
	flag.BoolVar(&o.list, "list", false, "print the mutants' names and places, and try none")
	flag.StringVar(&o.match, "match", "", "take the mutants whose names match `REGEXP`")
	flag.StringVar(&o.since, "since", "", "take the mutants in code that has changed since git's `REF`")
	flag.BoolVar(&o.sample, "sample", false, "take the fixed sample, of which none may survive")
	flag.StringVar(&o.only, "only", "", "build mutant `NAME` alone, with no switch, and try it")
	flag.StringVar(&o.overlay, "overlay", "", "write mutant `NAME` to the FILE that follows, for the go command's -overlay")
	flag.BoolVar(&o.corpus, "corpus", false, "verify that each scenario fails under what it names")
	flag.BoolVar(&o.suggest, "suggest", false, "print the mutants that each scenario could name")
	flag.BoolVar(&o.shrink, "shrink", false, "shrink each failing seed, and report the sizes")
	flag.BoolVar(&o.keepCaught, "keep-caught", false, "trust earlier detections although the code has changed")
	flag.Uint64Var(&o.seeds, "seeds", campaignSeeds, "the campaign's length")
	flag.IntVar(&o.jobs, "jobs", 0, "try `N` mutants at once (default: one for each core)")
	flag.StringVar(&o.cache, "cache", "", "the `FOLDER` for results (default doorbell-out/mutate)")
	flag.StringVar(&o.unit, "unit", "", "mutate the package in `FOLDER`, and run its own tests in place of the simulator")
	flag.IntVar(&o.take, "take", 0, "take only `N` of the mutants, chosen by a hash of their names")
	flag.BoolVar(&o.planted, "planted", false, "try the planted bugs, or the rounds, bugs or folders of patches that follow")
	flag.BoolVar(&o.countAll, "count-all", false, "with --planted, run every seed instead of stopping at 5 failed runs")
	var arguments []string
	for flag.Parse(); flag.NArg() > 0; _ = flag.CommandLine.Parse(flag.Args()[1:]) { // a bad flag exits
		arguments = append(arguments, flag.Arg(0))
	}

	problems, err := run(o, arguments)
	for _, problem := range problems {
		fmt.Println(problem)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(2)
	}
	if len(problems) > 0 {
		os.Exit(1)
	}
}

func run(o options, arguments []string) (problems []string, err error) {
	switch {
	case o.planted && o != options{planted: true, countAll: o.countAll, cache: o.cache, seeds: campaignSeeds}:
		return nil, errors.New("--planted goes with no flag but --count-all and --cache")
	case o.planted:
	case o.countAll:
		return nil, errors.New("--count-all needs --planted")
	case o.take < 0:
		return nil, errors.New("--take must not be negative")
	case o.unit != "" && o != options{unit: o.unit, take: o.take, since: o.since, match: o.match, list: o.list, only: o.only, overlay: o.overlay, seeds: campaignSeeds}:
		return nil, errors.New("--unit goes with no flag but --since, --match, --take, --only, --list and --overlay")
	case o.overlay != "" && len(arguments) != 1 || o.overlay == "" && len(arguments) != 0:
		return nil, errors.New("--overlay takes a name and a file; only it and --planted take arguments")
	}
	root, err := command(".", "go", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return nil, err
	}
	if root = strings.TrimSpace(root); o.planted {
		return runPlanted(os.Stdout, o, root, arguments)
	}
	j := job{options: o, root: root}
	if o.unit != "" {
		j.all, err = loadCode(j.root, unitTargets(o.unit))
	} else {
		j.all, err = loadMutants(j.root)
	}
	if err != nil {
		return nil, err
	}
	chosen, err := j.choose()
	switch {
	case err != nil:
		return nil, err
	case o.overlay != "":
		return nil, chosen[0].writeAlone(arguments[0])
	case o.list:
		for _, m := range chosen {
			fmt.Printf("%s\t%s:%d\n", m.name, strings.TrimPrefix(m.path, j.root+string(filepath.Separator)), m.firstLine)
		}
		return nil, nil
	case o.unit != "":
		return j.runUnit(os.Stdout, chosen)
	}
	return j.run(chosen)
}

func (j *job) choose() (chosen []*mutant, err error) {
	switch {
	case j.only != "" || j.overlay != "":
		return findAll(j.all, cmp.Or(j.only, j.overlay))
	case j.sample:
		chosen, err = findAll(j.all, sample...)
	case j.since != "":
		chosen, err = changedSince(j.root, j.since, j.all)
	default:
		chosen = slices.Clone(j.all)
	}
	if err != nil {
		return nil, err
	}
	pattern, err := regexp.Compile(j.match)
	if err != nil {
		return nil, fmt.Errorf("--match: %w", err)
	}
	chosen = slices.DeleteFunc(chosen, func(m *mutant) bool { return !pattern.MatchString(m.name) })
	if len(chosen) == 0 && j.since == "" {
		return nil, fmt.Errorf("no mutant matches %s", j.match)
	}
	if j.take > 0 {
		chosen = take(j.take, chosen)
	}
	return chosen, nil
}
