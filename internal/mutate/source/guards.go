package source

import (
	"fmt"
	"go/ast"
	"go/token"
)

// unmatched moves a case to a value that its enumeration does not have.
const unmatched = 100

func (d *deriver) ifStatement(s *ast.IfStmt) {
	subject := d.textOf(s.Cond)
	switch init := s.Init.(type) {
	case *ast.IncDecStmt:
		d.add(Drop, d.textOf(init), init, d.instead(init, ""), d.around(init, "func() { if !"+d.toggle("On")+") { ", " } }()"))
	case *ast.AssignStmt:
		// A function has many of err != nil, and the call tells them apart.
		if call, ok := init.Rhs[0].(*ast.CallExpr); ok {
			subject = d.textOf(call.Fun) + ";" + subject
		}
	}
	d.condition(s.Cond, subject, Never, Always, Negate)
}

func (d *deriver) cases(s *ast.SwitchStmt) {
	for _, clause := range s.Body.List {
		for _, e := range clause.(*ast.CaseClause).List {
			if s.Tag == nil {
				d.condition(e, d.textOf(e), Never, Always, Negate)
			} else if d.isInteger(e) {
				d.shift(Never, "case="+d.textOf(e), e, unmatched)
			}
		}
	}
}

func (d *deriver) condition(e ast.Expr, subject string, rules ...string) {
	d.markMutated(e)
	for _, rule := range rules {
		if rule == Negate {
			d.add(Negate, subject, e, d.around(e, "(!(", "))"), d.around(e, "("+d.toggle("On")+") != (", "))"))
		} else {
			d.force(rule, subject, e, rule == Always)
		}
	}
}

// force keeps the condition's text, unevaluated, so that no variable falls out of use.
func (d *deriver) force(rule, subject string, e ast.Expr, value bool) {
	alone, skip := "(true || (", "(%s) || "
	if !value {
		alone, skip = "(false && (", "(!%s) && "
	}
	toggled := fmt.Sprintf(skip+"%s, %t, ", d.toggle("Is"), d.toggle("Force"), value)
	if d.mayHaveEffects(e) {
		toggled = fmt.Sprintf(skip+"(", d.toggle("On"))
	}
	d.add(rule, subject, e, d.around(e, alone, "))"), d.around(e, toggled, "))"))
}

func (d *deriver) markMutated(e ast.Expr) {
	e = ast.Unparen(e)
	d.mutated[e] = true
	if not, ok := e.(*ast.UnaryExpr); ok {
		d.markMutated(not.X)
	}
}

func (d *deriver) mayHaveEffects(e ast.Expr) bool {
	for node := range ast.Preorder(e) {
		if call, ok := node.(*ast.CallExpr); ok && d.textOf(call.Fun) != "len" && !d.within.TypesInfo.Types[call.Fun].IsType() {
			return true
		}
	}
	return false
}

func (d *deriver) binary(e *ast.BinaryExpr) {
	// A condition that is returned or stored is a guard somewhere else.
	if isCondition := e.Op.Precedence() <= token.EQL.Precedence(); isCondition && !d.mutated[e] {
		d.condition(e, d.textOf(e), Never, Always, Negate)
	}
	if e.Op != token.LAND && e.Op != token.LOR {
		d.bound(e)
		return
	}
	for _, operand := range []ast.Expr{e.X, e.Y} {
		if chain, ok := operand.(*ast.BinaryExpr); ok && chain.Op == e.Op {
			d.markMutated(operand)
			continue
		}
		d.force(Omit, d.textOf(operand), operand, e.Op == token.LAND)
		d.condition(operand, d.textOf(operand), Negate)
	}
}
