package source

import (
	"fmt"
	"go/ast"
	"go/token"
	"strings"
)

// The rules. Each mutant is made by one.
const (
	Never  = "never"  // a guard is false
	Always = "always" // a guard is true
	Omit   = "omit"   // an operand of && or || is left out
	Negate = "negate" // a guard or an operand is negated
	Shift  = "shift"  // a bound is off by one
	Unclip = "unclip" // an operand of min or max is left out
	Drop   = "drop"   // an assignment or a call is left out
	Unlock = "unlock" // a function does without its lock
)

const maxSubjectBytes = 56

// deriver walks syntax trees from the outside in, which is the order that apply needs.
type deriver struct {
	mutants []*Mutant
	// named counts the uses of each name.
	named map[string]int
	// mutated holds the conditions that have been mutated as a guard or an operand.
	mutated map[ast.Expr]bool

	*File
	function string
}

func (d *deriver) deriveFile(f *File) {
	d.File = f
	for _, declaration := range f.syntax.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil {
			d.function = f.within.Name + "." + receiverOf(function) + function.Name.Name
			ast.Inspect(function.Body, d.visit)
		}
	}
}

func receiverOf(function *ast.FuncDecl) string {
	if function.Recv != nil {
		for node := range ast.Preorder(function.Recv.List[0].Type) {
			if name, ok := node.(*ast.Ident); ok {
				return name.Name + "."
			}
		}
	}
	return ""
}

func (d *deriver) visit(node ast.Node) bool {
	if e, ok := node.(ast.Expr); ok && d.isConstant(e) {
		return false
	}
	switch node := node.(type) {
	case *ast.BlockStmt:
		d.statements(node.List)
	case *ast.CaseClause:
		d.statements(node.Body)
	case *ast.IfStmt:
		d.ifStatement(node)
	case *ast.ForStmt:
		if node.Cond != nil {
			d.condition(node.Cond, d.textOf(node.Cond), Never, Negate)
		}
	case *ast.SwitchStmt:
		d.cases(node)
	case *ast.BinaryExpr:
		d.binary(node)
	case *ast.CallExpr:
		d.clip(node)
	}
	return true
}

func (d *deriver) isConstant(e ast.Expr) bool { return d.within.TypesInfo.Types[e].Value != nil }

// toggle starts a call of the switch for the mutant that is added next.
func (d *deriver) toggle(function string) string {
	return fmt.Sprintf("toggle.%s(%d", function, len(d.mutants)+1)
}

// add records a mutant by its edits when it is built alone, and when it is built with all others.
func (d *deriver) add(rule, subject string, node ast.Node, alone, toggled []edit) {
	// A name holds no message, since rewording one should not rename the mutant.
	subject, _, _ = strings.Cut(strings.Join(strings.Fields(subject), ""), `"`)
	name := fmt.Sprintf("%s/%s:%.*s", d.function, rule, maxSubjectBytes, subject)
	if d.named[name]++; d.named[name] > 1 {
		name = fmt.Sprintf("%s~%d", name, d.named[name])
	}
	d.toggled = append(d.toggled, toggled...)
	d.mutants = append(d.mutants, &Mutant{
		Name: name, Rule: rule, ID: len(d.mutants) + 1, File: d.File, edits: alone,
		FirstLine: d.position(node.Pos()).Line, LastLine: d.position(node.End()).Line,
	})
}

func (d *deriver) around(node ast.Node, before, after string) []edit {
	return d.wrap(node.Pos(), node.End(), before, after)
}

func (d *deriver) instead(node ast.Node, text string) []edit {
	return []edit{d.replace(node.Pos(), node.End(), text)}
}

func (d *deriver) operator(e *ast.BinaryExpr, text string) edit {
	return d.replace(e.OpPos, e.OpPos+token.Pos(len(e.Op.String())), text)
}
