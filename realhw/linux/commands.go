package linux

import (
	"fmt"
	"io"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

var adminNames = map[nvme.Opcode]string{
	nvme.AdminDeleteSQ: "delete-sq", nvme.AdminCreateSQ: "create-sq", nvme.AdminGetLogPage: "get-log-page",
	nvme.AdminDeleteCQ: "delete-cq", nvme.AdminCreateCQ: "create-cq", nvme.AdminIdentify: "identify", 0x08: "abort",
	nvme.AdminSetFeatures: "set-features", nvme.AdminGetFeatures: "get-features", 0x0c: "event-request",
}

func commandName(queue uint16, opcode nvme.Opcode) string {
	if name, known := adminNames[opcode]; queue == 0 && known {
		return name
	} else if queue == 0 {
		return fmt.Sprintf("admin-%#02x", uint8(opcode))
	}
	return opcode.String()
}

// maxLogged bounds the log of a script that runs for long.
const maxLogged = 50_000

// commandLog keeps the latest commands, in the order in which they ended.
type commandLog []endedCommand

type endedCommand struct {
	model.Job
	outcome string
}

func (l *commandLog) add(j model.Job, outcome string) {
	if len(*l) == 2*maxLogged {
		*l = append((*l)[:0], (*l)[maxLogged:]...)
	}
	*l = append(*l, endedCommand{j, outcome})
}

func (l commandLog) write(w io.Writer) {
	for _, c := range l[max(0, len(l)-maxLogged):] {
		command := &c.Command
		fields := fmt.Sprintf("dword10=%#x dword11=%#x", command.Dword(10), command.Dword(11))
		if opcode := command.Opcode(); c.Queue != 0 && opcode != nvme.OpFlush && opcode != nvme.OpDatasetManagement {
			fields = fmt.Sprintf("lba=%d blocks=%d fua=%t", command.LBA(), command.Blocks(), command.FUA())
		}
		fmt.Fprintf(w, "queue=%d id=%d %s %s: %s\n", c.Queue, command.ID(), commandName(c.Queue, command.Opcode()), fields, c.outcome)
	}
}
