package source

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
)

// Grafts puts several versions of some functions into one build, which costs far less than a build
// for each. A changed function is copied to a new file under another name, and the original starts
// by calling that copy if its switch is on. The zero value is ready to use.
type Grafts struct {
	// calls has the edits of each original file, and copies the text of each new one.
	calls  map[*parsedFile][]edit
	copies map[string][]byte
	parsed map[string]*parsedFile
}

type parsedFile struct {
	path   string
	text   []byte
	files  *token.FileSet
	syntax *ast.File
}

// Add takes the new text of some files, by their paths, to be turned on by id. If they do more
// than add imports and change the bodies of functions, it adds nothing and returns false.
func (g *Grafts) Add(id int, changed map[string][]byte) bool {
	if g.parsed == nil {
		*g = Grafts{map[*parsedFile][]edit{}, map[string][]byte{}, map[string]*parsedFile{}}
	}
	calls, copies := map[*parsedFile][]edit{}, map[string][]byte{}
	for path, text := range changed {
		if g.parsed[path] == nil {
			original, _ := os.ReadFile(path) // a file that is missing does not parse
			g.parsed[path] = parse(path, original)
		}
		before, after := g.parsed[path], parse(path, text)
		if before == nil || after == nil {
			return false
		}
		// The name keeps its end, which may be a system's.
		copyPath := filepath.Join(filepath.Dir(path), fmt.Sprintf("graft%d-%s", id, filepath.Base(path)))
		if calls[before], copies[copyPath] = graft(id, before, after); calls[before] == nil {
			return false
		}
	}
	for file, edits := range calls {
		g.calls[file] = append(g.calls[file], edits...)
	}
	maps.Copy(g.copies, copies)
	return true
}

// Files returns the overlay, whose switch is in the given package.
func (g *Grafts) Files(togglePackage string) map[string][]byte {
	files := maps.Clone(g.copies)
	for file, edits := range g.calls {
		files[file.path] = apply(file.text, append(edits, file.insert(file.syntax.Name.End(), fmt.Sprintf("; import %q", togglePackage))))
	}
	return files
}

// graft returns the edits of the original file and the file of copies, or nil if that cannot be done.
func graft(id int, before, after *parsedFile) (calls []edit, copies []byte) {
	originals, changed := before.declarations(), after.declarations()
	if len(originals) != len(changed) || strings.Contains(string(after.text), "//go:build") {
		return nil, nil
	}
	// Another package under an old name would change functions whose text is the same.
	for _, imported := range before.syntax.Imports {
		if !slices.ContainsFunc(after.syntax.Imports, func(kept *ast.ImportSpec) bool { return kept.Path.Value == imported.Path.Value }) {
			return nil, nil
		}
	}
	var functions string
	copied := new(*after.syntax)
	copied.Decls = nil
	for i, declaration := range changed {
		if after.textOf(declaration.Pos(), declaration.End()) == before.textOf(originals[i].Pos(), originals[i].End()) {
			continue
		}
		original, _ := originals[i].(*ast.FuncDecl)
		function, _ := declaration.(*ast.FuncDecl)
		if original == nil || function == nil || before.headOf(original) != after.headOf(function) {
			return nil, nil
		}
		suffix := fmt.Sprint("Graft", id)
		call := callOfCopy(function, suffix)
		// recover works only in the very function that was deferred.
		if call == "" || strings.Contains(after.textOf(function.Pos(), function.End()), "recover()") {
			return nil, nil
		}
		calls = append(calls, before.insert(original.Body.Lbrace+1, fmt.Sprintf(" if toggle.Is(%d) { %s };", id, call)))
		functions += after.textOf(function.Pos(), function.Name.End()) + suffix + after.textOf(function.Name.End(), function.End()) + "\n"
		copied.Decls = append(copied.Decls, function)
	}
	copies = fmt.Appendf(nil, "package %s\n", copied.Name)
	for _, imported := range copied.Imports {
		if path, _ := strconv.Unquote(imported.Path.Value); astutil.UsesImport(copied, path) {
			copies = fmt.Appendf(copies, "import %s\n", after.textOf(imported.Pos(), imported.End()))
		}
	}
	return calls, append(copies, functions...)
}

// callOfCopy returns the statements that hand a call over, or "" if an argument has no name.
func callOfCopy(function *ast.FuncDecl, suffix string) string {
	receiver, receiverIsNamed := namesIn(function.Recv)
	arguments, argumentsAreNamed := namesIn(function.Type.Params)
	if !receiverIsNamed || !argumentsAreNamed {
		return ""
	}
	call := fmt.Sprintf("%s(%s)", strings.Join(append(receiver, function.Name.Name+suffix), "."), strings.Join(arguments, ", "))
	if function.Type.Results == nil {
		return call + "; return"
	}
	return "return " + call
}

func namesIn(fields *ast.FieldList) (names []string, allNamed bool) {
	if fields == nil {
		return nil, true
	}
	for _, field := range fields.List {
		for _, name := range field.Names {
			names = append(names, name.Name)
		}
		if _, isVariadic := field.Type.(*ast.Ellipsis); isVariadic && len(names) > 0 {
			names[len(names)-1] += "..."
		}
	}
	return names, len(names) == fields.NumFields() && !slices.Contains(names, "_")
}

// parse returns nil for what is not Go.
func parse(path string, text []byte) *parsedFile {
	f := &parsedFile{path: path, text: text, files: token.NewFileSet()}
	var err error
	if f.syntax, err = parser.ParseFile(f.files, path, string(text), 0); err != nil {
		return nil
	}
	return f
}

// declarations leaves out the imports.
func (f *parsedFile) declarations() []ast.Decl {
	return slices.DeleteFunc(slices.Clone(f.syntax.Decls), func(d ast.Decl) bool {
		general, ok := d.(*ast.GenDecl)
		return ok && general.Tok == token.IMPORT
	})
}

func (f *parsedFile) headOf(function *ast.FuncDecl) string {
	return f.textOf(function.Pos(), function.Type.End())
}

func (f *parsedFile) textOf(from, to token.Pos) string {
	return string(f.text[f.files.Position(from).Offset:f.files.Position(to).Offset])
}

func (f *parsedFile) insert(at token.Pos, text string) edit {
	offset := f.files.Position(at).Offset
	return edit{start: offset, end: offset, text: text}
}
