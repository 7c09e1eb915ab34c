package modules

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
)

// crossing is a use of one module's declaration by another. Only the first of each is reported.
type crossing struct {
	user   *Module
	object types.Object
}

// unchecked are the packages through which code can reach what it does not name.
var unchecked = []string{"unsafe", "reflect"}

func (c *checker) checkUses() {
	for _, file := range c.files {
		user := c.moduleAt(file.Pos())
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ImportSpec:
				if path, _ := strconv.Unquote(node.Path.Value); slices.Contains(unchecked, path) {
					c.report(Dependency, user, node.Pos(), fmt.Sprintf("%s imports %s, which would hide its uses of other modules", user.Name, path))
				}
			case *ast.Ident:
				c.use(user, node.Pos(), c.info.Uses[node])
				c.useBehindInterface(user, node.Pos(), c.info.Uses[node])
			case *ast.CompositeLit:
				if len(node.Elts) > 0 && !isKeyed(node.Elts[0]) {
					c.useFields(user, node.Pos(), c.info.TypeOf(node))
				}
			case *ast.CallExpr:
				c.useConversion(user, node)
			}
		}
	}
}

func isKeyed(element ast.Expr) bool {
	_, ok := element.(*ast.KeyValueExpr)
	return ok
}

func (c *checker) use(user *Module, at token.Pos, object types.Object) {
	object = declared(object)
	if why := c.whyNot(user, object); why != "" && !c.reported[crossing{user, object}] {
		c.reported[crossing{user, object}] = true
		c.report(Dependency, user, at, fmt.Sprintf("%s uses %s of %s, %s", user.Name, describe(object), c.moduleAt(object.Pos()).Name, why))
	}
}

// whyNot returns "" if the module may name the object.
func (c *checker) whyNot(user *Module, object types.Object) string {
	if object == nil || object.Pkg() != c.Package {
		return ""
	}
	switch owner := c.moduleAt(object.Pos()); {
	case owner == user:
	case !slices.Contains(user.Uses, owner.Name):
		return "a module that it may not use"
	case !c.offered[object]:
		return "which that module does not offer"
	}
	return ""
}

// declared goes from a field or method of an instance to that of the generic type.
func declared(object types.Object) types.Object {
	switch object := object.(type) {
	case *types.Var:
		return object.Origin()
	case *types.Func:
		return object.Origin()
	}
	return object
}

func describe(object types.Object) string {
	if field, ok := object.(*types.Var); ok && field.IsField() {
		return "the field " + object.Name()
	} else if function, ok := object.(*types.Func); ok && function.Signature().Recv() != nil {
		return "the method " + object.Name()
	}
	return object.Name()
}

// useFields is for code that reads or sets all the fields of a struct, and names none.
func (c *checker) useFields(user *Module, at token.Pos, t types.Type) {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if fields, ok := t.Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			c.use(user, at, field)
		}
	}
}

// useConversion catches a struct that is converted to or from a look-alike, whose fields are the user's own.
func (c *checker) useConversion(user *Module, call *ast.CallExpr) {
	if !c.info.Types[call.Fun].IsType() || c.info.Types[call.Args[0]].IsNil() {
		return
	}
	if to, from := c.info.TypeOf(call.Fun), c.info.TypeOf(call.Args[0]); !types.Identical(to, from) && !types.IsInterface(to) {
		c.useFields(user, call.Pos(), to)
		c.useFields(user, call.Pos(), from)
	}
}

// useBehindInterface catches a call through an interface of the user's own, if all that it can reach is
// forbidden. An interface that the module offers is different: it is there for others to implement.
func (c *checker) useBehindInterface(user *Module, at token.Pos, object types.Object) {
	method, ok := object.(*types.Func)
	if !ok || method.Pkg() != c.Package || method.Signature().Recv() == nil || c.offered[method] || c.moduleAt(method.Pos()) != user {
		return
	}
	wanted, ok := method.Signature().Recv().Type().Underlying().(*types.Interface)
	if !ok {
		return
	}
	var forbidden types.Object
	for _, name := range c.Scope().Names() {
		candidate, ok := c.Scope().Lookup(name).(*types.TypeName)
		if !ok || !types.Implements(types.NewPointer(candidate.Type()), wanted) {
			continue
		}
		if forbidden, _, _ = types.LookupFieldOrMethod(candidate.Type(), true, c.Package, method.Name()); c.whyNot(user, declared(forbidden)) == "" {
			return
		}
	}
	c.use(user, at, forbidden)
}
