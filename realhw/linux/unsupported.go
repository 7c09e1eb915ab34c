//go:build !linux

package linux

import "github.com/doorbell/doorbell/realhw/vm"

func (d *drive) attach(func(error)) (*vm.Remote, func(), error) {
	return nil, nil, vm.Check(vm.Config{})
}
