package modules

import (
	"errors"
	"fmt"
	"go/ast"
	goformat "go/format"
	goparser "go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"strings"
)

// Offer is a declaration that a module must have, and that the modules which use it may name.
type Offer struct {
	// Name is that of the declaration, and for a method "Type.Method".
	Name string
	// Text is the declaration on one line, without its comments.
	Text string

	kind token.Token
	// shape is the declaration's type as a Go expression, and value a constant's. Either is empty if it was left open.
	shape, value string
	// isPointer is of a method's receiver, and isAlias of a type.
	isPointer, isAlias bool
}

// scanLine cuts a # comment from a line of Go, and returns how many more brackets the line opens than it closes.
func scanLine(line string) (code string, opened int) {
	file := token.NewFileSet().AddFile("", -1, len(line))
	var tokens scanner.Scanner
	tokens.Init(file, []byte(line), nil, 0)
	for {
		switch at, kind, text := tokens.Scan(); {
		case kind == token.EOF:
			return line, opened
		case kind == token.ILLEGAL && text == "#":
			return line[:file.Offset(at)], opened
		case kind == token.LBRACE, kind == token.LPAREN, kind == token.LBRACK:
			opened++
		case kind == token.RBRACE, kind == token.RPAREN, kind == token.RBRACK:
			opened--
		}
	}
}

var errGeneric = errors.New("a declaration with type parameters cannot be offered; offer a function or an alias that instantiates it")

func parseOffer(text string) (*Offer, error) {
	code, _, _ := strings.Cut(text, "//")
	if words := strings.Fields(code); len(words) == 2 && words[0] == "type" && token.IsIdentifier(words[1]) && !strings.Contains(text, "\n") {
		return &Offer{Name: words[1], Text: "type " + words[1], kind: token.TYPE}, nil
	}
	const header = "package p\n\n"
	positions := token.NewFileSet()
	file, err := goparser.ParseFile(positions, "", header+text, goparser.SkipObjectResolution)
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		return nil, fmt.Errorf("the offer is no Go declaration: %.200s", list[0].Msg)
	} else if len(file.Decls) != 1 {
		return nil, errOneName
	}
	// With no positions to follow, the printer drops the layout too.
	var printed strings.Builder
	if err := goformat.Node(&printed, token.NewFileSet(), file.Decls[0]); err != nil {
		return nil, err
	}
	offer := &Offer{Text: oneLine(printed.String())}
	source := func(node ast.Node) string {
		return (header + text)[positions.Position(node.Pos()).Offset:positions.Position(node.End()).Offset]
	}
	if function, ok := file.Decls[0].(*ast.FuncDecl); ok {
		return offer, offer.takeFunction(function, source)
	}
	return offer, offer.takeOther(file.Decls[0].(*ast.GenDecl), source)
}

var errOneName = errors.New("an offer declares one function, method, type, constant or variable")

func (o *Offer) takeFunction(function *ast.FuncDecl, source func(ast.Node) string) error {
	switch {
	case function.Body != nil:
		return errors.New("an offer has no body")
	case function.Type.TypeParams != nil:
		return errGeneric
	}
	o.kind, o.Name, o.shape = token.FUNC, function.Name.Name, "func"+source(function.Type.Params)
	if function.Type.Results != nil {
		o.shape += " " + source(function.Type.Results)
	}
	if function.Recv == nil {
		return nil
	} else if function.Recv.NumFields() != 1 {
		return errors.New("a method has one receiver")
	}
	var receiver string
	if receiver, o.isPointer = strings.CutPrefix(types.ExprString(function.Recv.List[0].Type), "*"); !token.IsIdentifier(receiver) {
		return errGeneric
	}
	o.Name = receiver + "." + o.Name
	return nil
}

func (o *Offer) takeOther(declaration *ast.GenDecl, source func(ast.Node) string) error {
	if o.kind = declaration.Tok; len(declaration.Specs) != 1 {
		return errOneName
	}
	switch declared := declaration.Specs[0].(type) {
	case *ast.TypeSpec:
		if o.Name, o.shape, o.isAlias = declared.Name.Name, source(declared.Type), declared.Assign.IsValid(); declared.TypeParams != nil {
			return errGeneric
		}
		return nil
	case *ast.ValueSpec:
		if len(declared.Names) != 1 || len(declared.Values) > 1 {
			break
		}
		if o.Name = declared.Names[0].Name; declared.Type != nil {
			o.shape = source(declared.Type)
		}
		if len(declared.Values) == 1 && o.kind == token.VAR {
			return errors.New("a variable is offered with its type, and no value")
		} else if len(declared.Values) == 1 {
			o.value = source(declared.Values[0])
		}
		return nil
	}
	return errOneName
}

func oneLine(declaration string) string {
	var lines []string
	for line := range strings.Lines(declaration) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.NewReplacer("{\n", "{ ", "\n}", " }", "\n", "; ").Replace(strings.Join(lines, "\n"))
}
