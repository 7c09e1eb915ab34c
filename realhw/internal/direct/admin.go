package direct

import (
	"fmt"

	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
)

// Query sends an admin command that returns up to a page of data, such as Identify.
// It always returns a whole page. A status other than success is an error.
func Query(controller *adapter.Adapter, opcode nvme.Opcode, namespace nvme.Namespace, dword10 uint32) ([]byte, error) {
	var reply [nvme.IdentifyBytes]byte
	err := admin(controller, opcode, namespace, dword10, &reply)
	return reply[:], err
}

func admin(controller *adapter.Adapter, opcode nvme.Opcode, namespace nvme.Namespace, dword10 uint32, reply *[nvme.IdentifyBytes]byte) error {
	var command nvme.Command
	command.SetOpcode(opcode)
	command.SetNamespace(namespace)
	command.SetDword(10, dword10)
	completion, err := controller.Admin(command, reply)
	if err == nil && completion.Status() != nvme.StatusSuccess {
		err = fmt.Errorf("the drive answered admin command %#02x (dword 10 = %#x) with %v", uint8(opcode), dword10, completion.Status())
	}
	return err
}
