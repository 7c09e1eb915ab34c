package modules

import (
	"errors"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"strings"
)

// checkInterfaces compares each offer with what the driver declares, and notes what is offered.
func (c *checker) checkInterfaces() {
	for _, m := range c.design.Modules {
		for _, offer := range m.Offers {
			promise := fmt.Sprintf("%s must offer `%s`", m.Name, offer.Text)
			object := c.lookUp(offer.Name)
			if object == nil {
				c.report(Interface, m, token.NoPos, promise+", and nothing declares it")
				continue
			}
			// It is offered even if it is wrong, so that its uses do not say the same again.
			c.offered[declared(object)] = true
			if owner := c.moduleAt(object.Pos()); owner != m {
				c.report(Interface, m, object.Pos(), promise+", but it is declared in "+owner.Name)
			} else if err := c.compare(offer, object); err != nil {
				c.report(Interface, m, object.Pos(), promise+", but "+err.Error())
			}
		}
	}
}

// lookUp returns nil if the package lacks the name. A method must be the type's own, and not that of an embedded field.
func (c *checker) lookUp(name string) types.Object {
	name, method, isMethod := strings.Cut(name, ".")
	object := c.Scope().Lookup(name)
	if !isMethod || object == nil {
		return object
	}
	if named, ok := types.Unalias(object.Type()).(*types.Named); ok && named.Obj().Pkg() == c.Package {
		for own := range named.Methods() {
			if own.Name() == method {
				return own
			}
		}
	}
	return nil
}

func (c *checker) compare(offer *Offer, object types.Object) error {
	differs := errors.New("it is `" + types.ObjectString(object, c.qualifier) + "`")
	if !offer.isKindOf(object) {
		return differs
	}
	if offer.value != "" {
		want, err := c.evaluate(offer.value)
		got := object.(*types.Const).Val()
		if err != nil || want.Value == nil {
			return errors.New("that value is no constant here")
		} else if isNumber(got) != isNumber(want.Value) || !isNumber(got) && got.Kind() != want.Value.Kind() || constant.Compare(got, token.NEQ, want.Value) {
			return errors.New("its value is " + got.String())
		} else if offer.shape == "" && !types.Identical(types.Default(object.Type()), types.Default(want.Type)) {
			return differs
		}
	}
	if offer.shape == "" {
		return nil
	}
	shape, err := c.evaluate(offer.shape)
	if typeError, ok := errors.AsType[types.Error](err); ok {
		return errors.New("in this driver that is no type: " + typeError.Msg)
	} else if err != nil || !shape.IsType() {
		return errors.New("in this driver that is no type")
	}
	got, want := object.Type(), shape.Type
	if offer.kind == token.TYPE && !offer.isAlias {
		got, want = got.Underlying(), want.Underlying()
		if fields, ok := got.(*types.Struct); ok && isStruct(want) {
			return c.compareFields(fields, want.(*types.Struct))
		}
	}
	c.offerParts(got)
	if !types.Identical(got, want) {
		return differs
	}
	return nil
}

func (o *Offer) isKindOf(object types.Object) bool {
	switch object := object.(type) {
	case *types.Func:
		isPointer := false
		if receiver := object.Signature().Recv(); receiver != nil {
			_, isPointer = types.Unalias(receiver.Type()).(*types.Pointer)
		}
		return o.kind == token.FUNC && o.isPointer == isPointer
	case *types.TypeName:
		named, isNamed := object.Type().(*types.Named)
		isGeneric := isNamed && named.TypeParams().Len() > 0
		return o.kind == token.TYPE && (o.shape == "" || o.isAlias == object.IsAlias() && !isGeneric)
	case *types.Const:
		return o.kind == token.CONST
	}
	return o.kind == token.VAR
}

func isNumber(value constant.Value) bool { return value.Kind() >= constant.Int }

func isStruct(t types.Type) bool {
	_, ok := t.(*types.Struct)
	return ok
}

// compareFields lets a struct have more fields than it offers. Those are the module's own.
func (c *checker) compareFields(got, want *types.Struct) error {
	declared := map[string]*types.Var{}
	for field := range got.Fields() {
		declared[field.Name()] = field
	}
	var faults []string
	for wanted := range want.Fields() {
		field := declared[wanted.Name()]
		if field == nil {
			faults = append(faults, "it has no field "+wanted.Name())
			continue
		}
		c.offered[field] = true
		c.offerParts(field.Type())
		if !types.Identical(field.Type(), wanted.Type()) {
			faults = append(faults, fmt.Sprintf("its field %s is of type %s", field.Name(), types.TypeString(field.Type(), c.qualifier)))
		} else if wanted.Embedded() && !field.Embedded() {
			faults = append(faults, "its field "+field.Name()+" is not embedded")
		}
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, ", and "))
	}
	return nil
}

// offerParts offers the fields and methods that a type spells out. Those of a named type are up to its own offer.
func (c *checker) offerParts(t types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Struct:
		for field := range t.Fields() {
			c.offered[declared(field)] = true
			c.offerParts(field.Type())
		}
	case *types.Interface:
		for method := range t.Methods() {
			c.offered[method] = true
		}
	case *types.Signature:
		c.offerParts(t.Params())
		c.offerParts(t.Results())
	case *types.Tuple:
		for variable := range t.Variables() {
			c.offerParts(variable.Type())
		}
	case interface{ Elem() types.Type }:
		c.offerParts(t.Elem())
	}
}

func (c *checker) qualifier(p *types.Package) string {
	if p == c.Package {
		return ""
	}
	return p.Name()
}
