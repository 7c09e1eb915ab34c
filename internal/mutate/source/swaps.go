package source

import (
	"fmt"
	"go/ast"
	"go/scanner"
	"go/token"
	"slices"
	"strings"
)

func (d *deriver) swaps(list []ast.Stmt) {
	for i := 1; i < len(list); i++ {
		first, second := list[i-1], list[i]
		if d.canSwap(first, second) && d.program.orderMayMatter(d.within.TypesInfo, first, second) {
			d.swap(first, second)
		}
	}
}

// swap has the switch run a copy of one statement on the far side of the other, and skip the
// original. The one that moves declares nothing, since it ends up in a block.
func (d *deriver) swap(first, second ast.Stmt) {
	on := d.toggle("On") + ")"
	moved, before, after := second, fmt.Sprintf("if %s { %s }; ", on, d.oneLine(second)), ""
	stays := first
	if declares(second) {
		moved, before, after = first, "", fmt.Sprintf("; if %s { %s }", on, d.oneLine(first))
		stays = second
	}
	d.addOver(Swap, d.summaryOf(first)+";"+d.summaryOf(second), first.Pos(), second.End(),
		append(d.instead(first, d.textOf(second)), d.instead(second, d.textOf(first))...),
		append(d.around(stays, before, after), d.around(moved, "if !"+on+" { ", " }")...))
}

// summaryOf is a statement's half of a swap's name.
func (d *deriver) summaryOf(s ast.Stmt) string {
	head, _, _ := strings.Cut(d.textOf(s), "{")
	return fmt.Sprintf("%.*s", maxSubjectBytes/2-1, subjectOf(head))
}

// canSwap reports whether the two are steps, and would compile in the other order.
func (d *deriver) canSwap(first, second ast.Stmt) bool {
	if !d.isStep(first) || !d.isStep(second) || declares(first) && declares(second) {
		return false
	}
	return !d.mentionsNameOf(second, first) && !d.mentionsNameOf(first, second)
}

// isStep leaves out what ends a block, since nothing can follow it, and locks, which have a rule of their own.
func (d *deriver) isStep(s ast.Stmt) bool {
	switch s.(type) {
	case *ast.DeferStmt, *ast.DeclStmt, *ast.LabeledStmt, *ast.CaseClause, *ast.CommClause:
		return false
	}
	return !d.terminates(s) && !strings.HasSuffix(d.textOf(s), ".Lock()") && !strings.HasSuffix(d.textOf(s), ".Unlock()")
}

// terminates reports whether control may never reach the statement after s.
func (d *deriver) terminates(s ast.Stmt) bool {
	endsAway := func(list []ast.Stmt) bool { return len(list) > 0 && d.terminates(list[len(list)-1]) }
	switch s := s.(type) {
	case *ast.ReturnStmt, *ast.BranchStmt:
		return true
	case *ast.ExprStmt:
		return strings.HasPrefix(d.textOf(s), "panic(")
	case *ast.BlockStmt:
		return endsAway(s.List)
	case *ast.IfStmt:
		return s.Else != nil && d.terminates(s.Body) && d.terminates(s.Else)
	case *ast.ForStmt:
		return s.Cond == nil
	case *ast.CaseClause:
		return endsAway(s.Body)
	case *ast.SwitchStmt:
		return d.everyCaseTerminates(s.Body.List)
	case *ast.TypeSwitchStmt:
		return d.everyCaseTerminates(s.Body.List)
	}
	return false
}

func (d *deriver) everyCaseTerminates(clauses []ast.Stmt) bool {
	hasDefault := slices.ContainsFunc(clauses, func(s ast.Stmt) bool { return s.(*ast.CaseClause).List == nil })
	return hasDefault && !slices.ContainsFunc(clauses, func(s ast.Stmt) bool { return !d.terminates(s) })
}

func declares(s ast.Stmt) bool {
	assignment, ok := s.(*ast.AssignStmt)
	return ok && assignment.Tok == token.DEFINE
}

// mentionsNameOf reports whether s uses a name that the other statement declares. Swapped, that
// name would mean another thing, or nothing.
func (d *deriver) mentionsNameOf(s, other ast.Stmt) bool {
	if !declares(other) {
		return false
	}
	for node := range ast.Preorder(s) {
		use, ok := node.(*ast.Ident)
		// Fields and methods have no parent scope.
		if object := d.within.TypesInfo.Uses[use]; ok && object != nil && object.Parent() != nil {
			isThatName := func(target ast.Expr) bool {
				declared := d.within.TypesInfo.Defs[target.(*ast.Ident)]
				return declared != nil && declared.Name() == use.Name
			}
			if slices.ContainsFunc(other.(*ast.AssignStmt).Lhs, isThatName) {
				return true
			}
		}
	}
	return false
}

// oneLine returns a statement with no comment or line break, so that later lines keep their numbers.
func (d *deriver) oneLine(s ast.Stmt) string {
	text := d.textOf(s)
	var tokens scanner.Scanner
	tokens.Init(token.NewFileSet().AddFile("", -1, len(text)), []byte(text), nil, 0)
	var words []string
	for {
		switch _, kind, literal := tokens.Scan(); {
		case kind == token.EOF:
			return strings.Join(words, " ")
		case kind.IsLiteral():
			words = append(words, literal)
		default:
			words = append(words, kind.String())
		}
	}
}
