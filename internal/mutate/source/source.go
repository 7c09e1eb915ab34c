// Package source derives mutants from the syntax trees of Go packages.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// Target is a package's folder and the files in it to mutate. No files means all.
type Target struct {
	Folder string
	Files  []string
	// OnlyRead gives no mutants. Knowing what its functions return and touch spares equivalent ones elsewhere.
	OnlyRead bool
}

// Mutant is one small change to one file.
type Mutant struct {
	// Name is package.Function/rule:subject.
	Name string
	Rule string
	// ID turns it on in the build of all mutants.
	ID                  int
	File                *File
	FirstLine, LastLine int

	edits []edit
}

// File is a source file that has been mutated.
type File struct {
	Path string

	text    []byte
	syntax  *ast.File
	within  *packages.Package
	toggled []edit
	// The toggled file needs these to name the types of its constants.
	addedImports      []string
	addedDeclarations string
}

// edit replaces text[start:end]. One that closes ends a wrapper that an earlier one opened.
type edit struct {
	start, end int
	text       string
	closes     bool
}

// Load returns the mutants of the targets, which lie under root.
func Load(root string, targets []Target) ([]*Mutant, error) {
	var patterns []string
	for _, target := range targets {
		patterns = append(patterns, "./"+target.Folder)
	}
	const mode = packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo | packages.NeedTypesSizes
	loaded, err := packages.Load(&packages.Config{Mode: mode, Dir: root}, patterns...)
	if err != nil {
		return nil, err
	}
	d := deriver{named: map[string]int{}, mutated: map[ast.Expr]bool{}, narrowed: map[ast.Expr]bool{}, program: newProgram(loaded)}
	for _, target := range targets {
		if target.OnlyRead {
			continue
		}
		i := slices.IndexFunc(loaded, func(p *packages.Package) bool { return strings.HasSuffix(p.PkgPath, "/"+target.Folder) })
		if i < 0 {
			return nil, fmt.Errorf("there is no package %s under %s", target.Folder, root)
		}
		if err := d.derivePackage(loaded[i], target.Files); err != nil {
			return nil, err
		}
	}
	return d.mutants, nil
}

func (d *deriver) derivePackage(p *packages.Package, only []string) error {
	if len(p.Errors) > 0 {
		return p.Errors[0]
	}
	files := 0
	for _, syntax := range p.Syntax {
		path := p.Fset.File(syntax.Pos()).Name()
		if len(only) > 0 && !slices.Contains(only, filepath.Base(path)) {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		d.deriveFile(&File{Path: path, text: text, syntax: syntax, within: p})
		files++
	}
	if files < len(only) {
		return fmt.Errorf("%s lacks one of %v", p.PkgPath, only)
	}
	return nil
}

// Text returns the mutant's file with that one change.
func (m *Mutant) Text() []byte { return apply(m.File.text, m.edits) }

// Toggled returns the file with all its mutants, each behind the switch in the given package.
func (f *File) Toggled(togglePackage string) []byte {
	end := f.within.Fset.Position(f.syntax.Name.End()).Offset
	imports := fmt.Sprintf("; import %q", togglePackage)
	for i, path := range f.addedImports {
		imports += fmt.Sprintf("; import toggledImport%d %q", i, path)
	}
	return append(apply(f.text, append([]edit{{start: end, end: end, text: imports}}, f.toggled...)), f.addedDeclarations...)
}

// apply makes edits that were listed outermost first.
func apply(text []byte, edits []edit) (out []byte) {
	var ordered []edit
	for _, e := range edits {
		if e.closes {
			ordered = slices.Insert(ordered, 0, e)
		} else {
			ordered = append(ordered, e)
		}
	}
	slices.SortStableFunc(ordered, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	at := 0
	for _, e := range ordered {
		out, at = append(append(out, text[at:e.start]...), e.text...), e.end
	}
	return append(out, text[at:]...)
}

// Check type-checks the mutant's package with this mutant alone.
func (m *Mutant) Check() error {
	p := m.File.within
	mutated, err := parser.ParseFile(p.Fset, m.File.Path, m.Text(), parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	defer p.Fset.RemoveFile(p.Fset.File(mutated.Pos()))
	files := slices.Clone(p.Syntax)
	files[slices.Index(files, m.File.syntax)] = mutated
	_, err = (&types.Config{Importer: importsOf{p.Types}}).Check(p.PkgPath, p.Fset, files, nil)
	return err
}

type importsOf struct{ *types.Package }

func (p importsOf) Import(path string) (*types.Package, error) {
	for _, imported := range p.Imports() {
		if imported.Path() == path {
			return imported, nil
		}
	}
	return nil, errors.New("the real package does not import it")
}

func (f *File) position(at token.Pos) token.Position { return f.within.Fset.Position(at) }

func (f *File) textOf(node ast.Node) string {
	return string(f.text[f.position(node.Pos()).Offset:f.position(node.End()).Offset])
}

func (f *File) replace(from, to token.Pos, text string) edit {
	return edit{start: f.position(from).Offset, end: f.position(to).Offset, text: text}
}

func (f *File) wrap(from, to token.Pos, before, after string) []edit {
	closing := f.replace(to, to, after)
	closing.closes = true
	return []edit{f.replace(from, from, before), closing}
}
