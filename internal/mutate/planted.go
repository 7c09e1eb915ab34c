package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

const (
	// leastFailures is how many runs a bug must fail, so that its catch does not rest on a lucky seed.
	leastFailures = 5

	realCode = "the real code"
)

// planting tries planted bugs against the default run.
type planting struct {
	runner   *runner
	cache    *cache
	campaign trial.Campaign
}

func runPlanted(out io.Writer, o options, root string, arguments []string) (problems []string, err error) {
	kept, err := bugsUnder(filepath.Join(root, plantedFolder))
	if err != nil {
		return nil, err
	}
	chosen, err := chooseBugs(kept, arguments)
	if err != nil {
		return nil, err
	}
	excuses, err := readExcuses(root)
	if err != nil {
		return nil, err
	}
	p := planting{runner: &runner{root: root}}
	if !o.countAll {
		p.campaign.EnoughFailures = leastFailures
	}
	if p.campaign.Seeds, err = defaultSeeds(root); err != nil {
		return nil, err
	}
	if p.runner.folder, err = os.MkdirTemp("", "doorbell-mutate-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(p.runner.folder)
	if p.cache, err = openCache(o.cacheFolder(root)); err != nil {
		return nil, err
	}
	defer p.cache.file.Close()

	if _, err := p.tryRealCode(); err != nil {
		return nil, err
	}
	results, err := p.tryAll(out, chosen)
	return auditExcuses(excuses, kept, results), err
}

func (p *planting) tryRealCode() (result, error) {
	r, err := p.try(realCode, nil)
	if err != nil {
		return r, err
	}
	return r, p.runner.calibrate(r.Result)
}

// tryAll prints a row for each bug as it is tried. It goes on past a patch that cannot be used.
func (p *planting) tryAll(out io.Writer, bugs []bug) (results []result, err error) {
	table := newPlantedTable(out, bugs)
	for _, b := range bugs {
		var r result
		files, unusable := b.apply(p.runner.root)
		if unusable == nil {
			r, unusable = p.try(b.name, files)
		}
		if unusable != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", b.path, unusable))
			table.unusable(b)
			continue
		}
		results = append(results, r)
		table.add(r)
	}
	table.total(results)
	return results, err
}

// try runs the campaign on a build with the given files replaced.
func (p *planting) try(name string, files map[string][]byte) (r result, err error) {
	if err := writeOverlay(p.runner.path("overlay"), files); err != nil {
		return r, err
	}
	digest, err := p.runner.build()
	if err != nil {
		return r, fmt.Errorf("it does not compile: %w", err)
	}
	digest = fmt.Sprintf("%s %+v", digest, p.campaign)
	if r = p.cache.get(name); r.BuildDigest == digest {
		return r, nil
	}
	r = result{Name: name, BuildDigest: digest}
	if r.Result, err = p.runner.runWorker(0, trial.Input{Campaign: &p.campaign}); err != nil {
		return r, err
	}
	return r, p.cache.add(r)
}

// defaultSeeds reads the constant of that name from the command's source, which cannot be imported.
func defaultSeeds(root string) (uint64, error) {
	const name, path = "defaultSeeds", "cmd/doorbell/run.go"
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, path), nil, parser.SkipObjectResolution)
	if err != nil {
		return 0, err
	}
	for node := range ast.Preorder(file) {
		if constant, ok := node.(*ast.ValueSpec); ok && constant.Names[0].Name == name && len(constant.Values) > 0 {
			if literal, ok := constant.Values[0].(*ast.BasicLit); ok {
				return strconv.ParseUint(literal.Value, 0, 64)
			}
		}
	}
	return 0, fmt.Errorf("%s does not give %s as a number", path, name)
}

// catch is how the default run fared against a planted bug.
type catch string

const (
	caught catch = "caught"
	// crashed means that the process hung or crashed, which ends the count of failed runs.
	crashed catch = "crashed"
	// rare is caught, by fewer than leastFailures runs.
	rare   catch = "rare"
	missed catch = "missed"
)

func (r result) catch() catch {
	switch {
	case r.Failed >= leastFailures:
		return caught
	case r.Strength == trial.Crashed || r.Aborted != "":
		return crashed
	case r.Strength == trial.Violated:
		return rare
	}
	return missed
}

// plantedTable has columns of fixed widths, so that a row can be printed as soon as it is known.
type plantedTable struct {
	out       io.Writer
	nameWidth int
}

func newPlantedTable(out io.Writer, bugs []bug) plantedTable {
	t := plantedTable{out: out}
	for _, b := range bugs {
		t.nameWidth = max(t.nameWidth, len(b.name))
	}
	t.row("bug", "result", "failed", "of runs", "first seed", "misblamed", "the report leads with")
	return t
}

func (t plantedTable) row(name string, cells ...any) {
	fmt.Fprintf(t.out, "%-*s  %s\n", t.nameWidth, name, fmt.Sprintf("%-7v  %6v  %7v  %10v  %9v  %v", cells...))
}

func (t plantedTable) unusable(b bug) { t.row(b.name, "error", "-", "-", "-", "-", "-") }

func (t plantedTable) add(r result) {
	lead, seed := "-", "-"
	switch {
	case r.catch() == crashed:
		lead = cmp.Or(r.Aborted, r.Note)
	case r.Strength == trial.Violated:
		lead = fmt.Sprintf("%s, blaming %s", r.Check, cmp.Or(r.Blame, "nobody"))
	case r.Strength == trial.Unmet:
		lead = fmt.Sprintf("inconclusive (%d runs): %s", r.Inconclusive, r.Note)
	}
	if r.Seed > 0 {
		seed = fmt.Sprint(r.Seed)
	}
	t.row(r.Name, r.catch(), r.Failed, r.Runs, seed, r.Misblamed, lead)
}

func (t plantedTable) total(results []result) {
	counts, misblamed := map[catch]int{}, 0
	for _, r := range results {
		counts[r.catch()]++
		if r.Misblamed > 0 {
			misblamed++
		}
	}
	fmt.Fprintf(t.out, "%d of %d caught: %d by a hang or a crash, %d by fewer than %d runs, %d misblamed in some run\n",
		len(results)-counts[missed], len(results), counts[crashed], counts[rare], leastFailures, misblamed)
}
