package live

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/commitlog"
)

// reportInDoubt logs the commands that the last server sent and never saw end. It comes before the
// mediator logs its start, after which no recovery returns them, so a kill cannot lose the report.
func (s *Server) reportInDoubt(log commitlog.Log) error {
	intents, err := log.Recover()
	if err != nil || len(intents) == 0 {
		return err
	}
	s.log.Warn("the last server did not stop cleanly", "in_doubt", len(intents))
	for i := range intents {
		operation := (*nvme.Command)(&intents[i].Command).Opcode().String()
		for _, changed := range changedBy(&intents[i]) {
			s.log.Warn("a change is in doubt", "sequence", intents[i].Sequence, "operation", operation, "lba", uint64(changed.LBA), "blocks", uint64(changed.Blocks))
		}
	}
	return nil
}

// changedBy returns nothing for a read or a flush.
func changedBy(intent *commitlog.Record) (ranges []nvme.Range) {
	switch command := (*nvme.Command)(&intent.Command); command.Opcode() {
	case nvme.OpWrite, nvme.OpWriteZeroes:
		ranges = append(ranges, nvme.Range{LBA: command.LBA(), Blocks: command.Blocks()})
	case nvme.OpDatasetManagement:
		for i := range min(command.Ranges(), len(intent.Side)/nvme.RangeBytes) {
			ranges = append(ranges, nvme.RangeAt(intent.Side, i))
		}
	}
	return ranges
}
