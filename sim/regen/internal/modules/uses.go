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
				c.useTypeArguments(user, node)
			case *ast.SelectorExpr:
				c.useEmbedded(user, node)
			case *ast.CompositeLit:
				if len(node.Elts) > 0 && !isKeyed(node.Elts[0]) {
					c.useFields(user, node.Pos(), c.info.TypeOf(node))
				}
			}
		}
		assignments(c.info, file, func(to types.Type, value ast.Expr) {
			if !c.info.Types[value].IsNil() {
				c.useAssigned(user, value.Pos(), to, c.info.TypeOf(value))
			}
		})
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
	if fields := structOf(t); fields != nil {
		for field := range fields.Fields() {
			c.use(user, at, field)
		}
	}
}

// structOf looks through a pointer, and returns nil if there is no struct.
func structOf(t types.Type) *types.Struct {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	fields, _ := t.Underlying().(*types.Struct)
	return fields
}

// useEmbedded is for a field or method of another package, which is reached through embedded fields that are not named.
func (c *checker) useEmbedded(user *Module, selector *ast.SelectorExpr) {
	selection := c.info.Selections[selector]
	if selection == nil || selection.Obj().Pkg() == c.Package {
		return
	}
	holder, path := selection.Recv(), selection.Index()
	for _, index := range path[:len(path)-1] {
		field := structOf(holder).Field(index)
		c.use(user, selector.Sel.Pos(), field)
		holder = field.Type()
	}
}

// useAssigned catches a value that takes on a type of the user's own, whose fields or methods it could then name freely.
// An interface that the user offers is different: it is there for others to implement.
func (c *checker) useAssigned(user *Module, at token.Pos, to, from types.Type) {
	if to == nil || from == nil || types.Identical(to, from) {
		return
	}
	wanted, isInterface := to.Underlying().(*types.Interface)
	if !isInterface {
		c.useFields(user, at, to)
		c.useFields(user, at, from)
		return
	}
	for method := range wanted.Methods() {
		if method.Pkg() == c.Package && c.moduleAt(method.Pos()) == user && !c.offered[declared(method)] {
			implementation, _, _ := types.LookupFieldOrMethod(from, true, c.Package, method.Name())
			c.use(user, at, implementation)
		}
	}
}

// useTypeArguments treats each as assigned to its constraint.
func (c *checker) useTypeArguments(user *Module, name *ast.Ident) {
	arguments := c.info.Instances[name].TypeArgs
	for i := range arguments.Len() {
		if generic, ok := c.info.ObjectOf(name).Type().(interface{ TypeParams() *types.TypeParamList }); ok && i < generic.TypeParams().Len() {
			c.useAssigned(user, name.Pos(), generic.TypeParams().At(i).Constraint(), arguments.At(i))
		}
	}
}
