// Mutate breaks the trusted base and its specification in many small ways, and
// reports which of them the simulator and the corpus notice. See docs/mutation.md.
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
	module = "github.com/doorbell/doorbell"
	// campaignSeeds is the fixed campaign: seeds 1 to this.
	campaignSeeds = 1000
)

type options struct {
	only, overlay, since, match, cache                string
	list, sample, corpus, suggest, shrink, keepCaught bool
	seeds                                             uint64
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
	flag.StringVar(&o.cache, "cache", "", "the `FOLDER` for results (default doorbell-out/mutate)")
	flag.Parse()

	problems, err := run(o, flag.Args())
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
	if o.overlay != "" && len(arguments) != 1 || o.overlay == "" && len(arguments) != 0 {
		return nil, errors.New("--overlay takes a name and a file; nothing else takes an argument")
	}
	root, err := command(".", "go", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return nil, err
	}
	s := job{options: o, root: strings.TrimSpace(root)}
	if s.all, err = loadMutants(s.root); err != nil {
		return nil, err
	}
	chosen, err := s.choose()
	switch {
	case err != nil:
		return nil, err
	case o.overlay != "":
		return nil, chosen[0].writeAlone(arguments[0])
	case o.list:
		for _, m := range chosen {
			fmt.Printf("%s\t%s:%d\n", m.name, strings.TrimPrefix(m.path, s.root+string(filepath.Separator)), m.firstLine)
		}
		return nil, nil
	}
	return s.run(chosen)
}

func (s *job) choose() (chosen []*mutant, err error) {
	switch {
	case s.only != "" || s.overlay != "":
		return findAll(s.all, cmp.Or(s.only, s.overlay))
	case s.sample:
		chosen, err = findAll(s.all, sample...)
	case s.since != "":
		chosen, err = changedSince(s.root, s.since, s.all)
	default:
		chosen = slices.Clone(s.all)
	}
	if err != nil {
		return nil, err
	}
	pattern, err := regexp.Compile(s.match)
	if err != nil {
		return nil, fmt.Errorf("--match: %w", err)
	}
	chosen = slices.DeleteFunc(chosen, func(m *mutant) bool { return !pattern.MatchString(m.name) })
	if len(chosen) == 0 && s.since == "" {
		return nil, fmt.Errorf("no mutant matches %s", s.match)
	}
	return chosen, nil
}
