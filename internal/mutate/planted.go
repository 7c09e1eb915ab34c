package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/doorbell/doorbell/internal/mutate/source"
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
	r, err := p.tryAlone(realCode, nil)
	if err != nil {
		return r, err
	}
	return r, p.runner.calibrate(r.Result, leastPlantedRunLimit)
}

// tryAll prints a row for each bug as it is tried. It goes on past a patch that cannot be used.
func (p *planting) tryAll(out io.Writer, bugs []bug) (results []result, err error) {
	patched, unusable := make([]map[string][]byte, len(bugs)), make([]error, len(bugs))
	for i, b := range bugs {
		patched[i], unusable[i] = b.apply(p.runner.root)
	}
	shared, ids := p.buildShared(patched)
	table := newPlantedTable(out, bugs)
	for i, b := range bugs {
		var r result
		switch {
		case unusable[i] != nil:
		case ids[i] != 0:
			r, unusable[i] = p.try(b.name, shared, ids[i])
		default:
			r, unusable[i] = p.tryAlone(b.name, patched[i])
		}
		if unusable[i] != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", b.path, unusable[i]))
			table.unusable(b)
			continue
		}
		results = append(results, r)
		table.add(r)
	}
	table.total(results)
	return results, err
}

// build is a worker that has been linked.
type build struct {
	runner runner
	digest string
}

// build links a worker with the given files replaced, in a folder of the given name.
func (p *planting) build(folder string, files map[string][]byte) (b build, err error) {
	b.runner = *p.runner
	b.runner.folder = p.runner.path(folder)
	if err := os.MkdirAll(b.runner.folder, 0o755); err != nil {
		return b, err
	}
	if err := writeOverlay(b.runner.path("overlay"), files); err != nil {
		return b, err
	}
	if b.digest, err = b.runner.build(); err != nil {
		return b, fmt.Errorf("it does not compile: %w", err)
	}
	return b, nil
}

// buildShared makes one build of all the bugs that change only the bodies of functions. It returns
// the switch of each bug, or zero for one that needs a build of its own.
func (p *planting) buildShared(patched []map[string][]byte) (shared build, ids []int) {
	var grafts source.Grafts
	ids = make([]int, len(patched))
	count := 0
	for i, files := range patched {
		if files != nil && grafts.Add(i+1, files) {
			ids[i], count = i+1, count+1
		}
	}
	if count > 1 {
		var err error
		if shared, err = p.build("shared", grafts.Files(togglePackage)); err == nil {
			return shared, ids
		}
		// Built alone, the patch that is at fault gets the error.
		fmt.Fprintln(os.Stderr, "the bugs do not compile together, so each is built alone:", err)
	}
	return build{}, make([]int, len(patched))
}

func (p *planting) tryAlone(name string, files map[string][]byte) (result, error) {
	alone, err := p.build("alone", files)
	if err != nil {
		return result{}, err
	}
	return p.try(name, alone, 0)
}

// try runs the campaign with the given switch on, unless the cache has the result.
func (p *planting) try(name string, b build, id int) (r result, err error) {
	digest := fmt.Sprintf("%s %d %+v", b.digest, id, p.campaign)
	if r = p.cache.get(name); r.BuildDigest == digest {
		return r, nil
	}
	r = result{Name: name, BuildDigest: digest}
	if r.Result, err = b.runner.runWorker(id, trial.Input{Campaign: &p.campaign}); err != nil {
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
