package linux

import (
	"fmt"
	"io"
	"slices"
	"time"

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

// isIllegal goes by statuses that no fault has. A driver is free to ask for a feature, a log or a structure that the model lacks.
func isIllegal(j *model.Job, status nvme.Status) bool {
	if j.Queue != 0 {
		return slices.Contains([]nvme.Status{nvme.StatusInvalidOpcode, nvme.StatusInvalidField, nvme.StatusInvalidNamespace, nvme.StatusLBARange}, status)
	}
	managesQueue := slices.Contains([]nvme.Opcode{nvme.AdminCreateSQ, nvme.AdminCreateCQ, nvme.AdminDeleteSQ, nvme.AdminDeleteCQ}, j.Command.Opcode())
	return managesQueue && status != nvme.StatusSuccess
}

// maxLogged bounds the log of a script that runs for long.
const maxLogged = 50_000

// commandLog keeps the latest commands in the order in which they ended, and what happened between them.
type commandLog struct {
	started time.Time
	entries []logEntry
}

// logEntry has no ticket if it is not of a command.
type logEntry struct {
	model.Job
	at   time.Duration
	text string
}

func (l *commandLog) add(j model.Job, text string) {
	if len(l.entries) == 2*maxLogged {
		l.entries = append(l.entries[:0], l.entries[maxLogged:]...)
	}
	l.entries = append(l.entries, logEntry{j, time.Since(l.started), text})
}

func (l *commandLog) mark(text string) { l.add(model.Job{}, text) }

func (l *commandLog) write(w io.Writer) {
	for _, e := range l.entries[max(0, len(l.entries)-maxLogged):] {
		subject := "--"
		if e.Ticket != 0 {
			subject = describe(&e.Job) + ":"
		}
		fmt.Fprintf(w, "[%10.6f] %s %s\n", e.at.Seconds(), subject, e.text)
	}
}

func describe(j *model.Job) string {
	command, fields := &j.Command, ""
	switch {
	case j.Queue == 0:
		fields = fmt.Sprintf(" dword10=%#x dword11=%#x", command.Dword(10), command.Dword(11))
	case command.Opcode() == nvme.OpDatasetManagement:
		fields = fmt.Sprint(" ranges=", command.Ranges())
	case command.Opcode() != nvme.OpFlush:
		fields = fmt.Sprintf(" lba=%d blocks=%d fua=%t", command.LBA(), command.Blocks(), command.FUA())
	}
	return fmt.Sprintf("%s queue=%d id=%d%s", commandName(j.Queue, command.Opcode()), j.Queue, command.ID(), fields)
}
