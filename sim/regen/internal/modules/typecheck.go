package modules

import (
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	goparser "go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
)

// checked is a driver's package, with what the type checker knows of it.
type checked struct {
	*types.Package
	positions *token.FileSet
	files     []*ast.File
	info      *types.Info
}

// typeCheck takes source that the compiler has accepted, so its cost is bounded as the build's was.
func typeCheck(source filetree.Files, goRoot string) (*checked, error) {
	c := &checked{positions: token.NewFileSet(), info: &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Selections: map[*ast.SelectorExpr]*types.Selection{}, Instances: map[*ast.Ident]types.Instance{},
	}}
	imports, err := newImporter(c.positions, goRoot)
	if err != nil {
		return nil, err
	}
	if c.files, err = imports.parse(source); err != nil {
		return nil, err
	}
	config := types.Config{Importer: imports, Sizes: wasmSizes}
	c.Package, err = config.Check("driver", c.positions, c.files, c.info)
	return c, err
}

var wasmSizes = types.SizesFor("gc", "wasm")

// importer reads the declarations of the standard library and of Doorbell's helper packages from
// their source. That needs no run of the go command, and no agreement with its version on a binary format.
type importer struct {
	positions *token.FileSet
	library   build.Context
	scaffold  filetree.Files
	packages  map[string]*types.Package
}

func newImporter(positions *token.FileSet, goRoot string) (*importer, error) {
	scaffold, err := artifact.Scaffold()
	library := build.Context{GOROOT: goRoot, GOOS: "wasip1", GOARCH: "wasm", Compiler: "gc", ReleaseTags: build.Default.ReleaseTags, ToolTags: build.Default.ToolTags}
	return &importer{positions, library, scaffold, map[string]*types.Package{"unsafe": types.Unsafe}}, err
}

func (im *importer) Import(importPath string) (*types.Package, error) {
	if known, found := im.packages[importPath]; found {
		return known, nil
	}
	source, err := im.sourceOf(importPath)
	if err != nil {
		return nil, err
	}
	// A newer Go may have syntax that we cannot read. That matters only if the driver uses it, and then its own check fails.
	files, _ := im.parse(source)
	config := types.Config{Importer: im, Sizes: wasmSizes, IgnoreFuncBodies: true, Error: func(error) {}}
	im.packages[importPath], _ = config.Check(importPath, im.positions, files, nil)
	return im.packages[importPath], nil
}

const doorbellModule = "github.com/doorbell/doorbell/"

func (im *importer) sourceOf(importPath string) (filetree.Files, error) {
	source := filetree.Files{}
	if folder, isHelper := strings.CutPrefix(importPath, doorbellModule); isHelper {
		for name, content := range im.scaffold {
			if path.Dir(name) == "helper/"+folder {
				source[name] = content
			}
		}
		return source, nil
	}
	if strings.Contains(importPath, ".") {
		importPath = "vendor/" + importPath
	}
	found, err := im.library.ImportDir(filepath.Join(im.library.GOROOT, "src", importPath), 0)
	if err != nil {
		return nil, fmt.Errorf("reading the standard library: %w", err)
	}
	for _, name := range found.GoFiles {
		if source[name], err = os.ReadFile(filepath.Join(found.Dir, name)); err != nil {
			return nil, err
		}
	}
	return source, nil
}

// parse returns what it could read of every file, even with an error.
func (im *importer) parse(source filetree.Files) (files []*ast.File, err error) {
	for _, name := range sortedNames(source) {
		file, fault := goparser.ParseFile(im.positions, name, source[name], goparser.SkipObjectResolution)
		files, err = append(files, file), errors.Join(err, fault)
	}
	return files, err
}

// evaluate gives the type and value that an expression would have in the driver's package. It may
// name any package that the driver depends on.
func (c *checked) evaluate(text string) (types.TypeAndValue, error) {
	expression, err := goparser.ParseExprFrom(c.positions, "", text, goparser.SkipObjectResolution)
	if err != nil {
		return types.TypeAndValue{}, err
	}
	// This scope stands for that of a file, which is where imports are.
	scope := types.NewScope(c.Scope(), expression.Pos(), expression.End(), "")
	for node := range ast.Preorder(expression) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if imported := c.dependency(types.ExprString(selector.X)); imported != nil {
				scope.Insert(types.NewPkgName(token.NoPos, c.Package, imported.Name(), imported))
			}
		}
	}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	err = types.CheckExpr(c.positions, c.Package, expression.Pos(), expression, info)
	return info.Types[expression], err
}

// dependency returns the package of that name which the fewest imports lead to.
func (c *checked) dependency(name string) *types.Package {
	seen := map[*types.Package]bool{}
	for queue := slices.Clone(c.Imports()); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; next.Name() == name {
			return next
		} else if !seen[next] {
			seen[next], queue = true, append(queue, next.Imports()...)
		}
	}
	return nil
}
