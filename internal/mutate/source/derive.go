package source

import (
	"fmt"
	"go/ast"
	"go/token"
	"slices"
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

	Narrow32 = "narrow32" // a conversion, a comparison or a stored integer goes through 32 bits
	Narrow16 = "narrow16"
	Narrow8  = "narrow8"

	Raise = "raise" // a constant is one more, or a duration twice as long
	Lower = "lower" // a constant is one less, or a duration half as long
	Flip  = "flip"  // true is false, or false is true

	Swap = "swap" // two adjacent statements change places
)

// Family is a group of rules that is scored together.
type Family struct {
	Name  string
	Rules []string
}

// Families has each rule once.
var Families = []Family{
	{"conditions", []string{Never, Always, Omit, Negate}},
	{"bounds", []string{Shift, Unclip}},
	{"dropped steps", []string{Drop, Unlock}},
	{"narrowed integers", []string{Narrow32, Narrow16, Narrow8}},
	{"changed constants", []string{Raise, Lower, Flip}},
	{"swapped steps", []string{Swap}},
}

const maxSubjectBytes = 56

// deriver walks syntax trees from the outside in, which is the order that apply needs.
type deriver struct {
	mutants []*Mutant
	// named counts the uses of each name.
	named map[string]int
	// mutated holds the conditions that have been mutated as a guard or an operand.
	mutated map[ast.Expr]bool
	// narrowed holds the values that have been narrowed.
	narrowed map[ast.Expr]bool
	program  *program

	*File
	function string
}

func (d *deriver) deriveFile(f *File) {
	d.File = f
	for _, declaration := range f.syntax.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil {
			d.function = f.within.Name + "." + receiverOf(function) + function.Name.Name
			ast.PreorderStack(function.Body, nil, d.visit)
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

func (d *deriver) visit(node ast.Node, ancestors []ast.Node) bool {
	// Numbers are left alone in the words of an error, and in a constant's own declaration.
	keepNumbers := slices.ContainsFunc(ancestors, func(ancestor ast.Node) bool {
		call, isCall := ancestor.(*ast.CallExpr)
		declaration, isDeclaration := ancestor.(*ast.GenDecl)
		return isCall && makesMessage(d.within.TypesInfo, call) || isDeclaration && declaration.Tok == token.CONST
	})
	if e, ok := node.(ast.Expr); ok && d.isConstant(e) {
		if !keepNumbers {
			d.constant(e, ancestors[len(ancestors)-1])
		}
		return false
	}
	d.mutateControl(node)
	if !keepNumbers {
		d.narrowIntegers(node)
	}
	return true
}

func (d *deriver) narrowIntegers(node ast.Node) {
	switch node := node.(type) {
	case *ast.BinaryExpr:
		d.narrowComparison(node)
	case *ast.AssignStmt:
		d.narrowAssignment(node)
	case *ast.IncDecStmt:
		d.narrowUpdate(node, node.X)
	case *ast.CompositeLit:
		d.narrowFields(node)
	case *ast.CallExpr:
		d.narrowConversion(node)
	}
}

func (d *deriver) mutateControl(node ast.Node) {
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
}

func (d *deriver) isConstant(e ast.Expr) bool { return d.within.TypesInfo.Types[e].Value != nil }

// toggle starts a call of the switch for the mutant that is added next.
func (d *deriver) toggle(function string) string {
	return fmt.Sprintf("toggle.%s(%d", function, len(d.mutants)+1)
}

// add records a mutant by its edits when it is built alone, and when it is built with all others.
func (d *deriver) add(rule, subject string, node ast.Node, alone, toggled []edit) {
	d.addOver(rule, subject, node.Pos(), node.End(), alone, toggled)
}

// subjectOf leaves out any message, since rewording one should not rename the mutant.
func subjectOf(code string) string {
	subject, _, _ := strings.Cut(strings.Join(strings.Fields(code), ""), `"`)
	return subject
}

func (d *deriver) addOver(rule, subject string, from, to token.Pos, alone, toggled []edit) {
	name := fmt.Sprintf("%s/%s:%.*s", d.function, rule, maxSubjectBytes, subjectOf(subject))
	if d.named[name]++; d.named[name] > 1 {
		name = fmt.Sprintf("%s~%d", name, d.named[name])
	}
	d.toggled = append(d.toggled, toggled...)
	d.mutants = append(d.mutants, &Mutant{
		Name: name, Rule: rule, ID: len(d.mutants) + 1, File: d.File, edits: alone,
		FirstLine: d.position(from).Line, LastLine: d.position(to).Line,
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
