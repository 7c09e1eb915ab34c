package mediator

import (
	"fmt"

	"github.com/doorbell/doorbell/mediator/commitlog"
)

// log stores a record, and leaves it with its sequence number in m.record.
func (m *Mediator) log(record commitlog.Record) error {
	m.record = record
	return logError(m.config.Log.Append(&m.record))
}

// stage is like log, but the record need not be stored until flushLog.
func (m *Mediator) stage(record commitlog.Record) error {
	if m.batcher == nil {
		return m.log(record)
	}
	m.record = record
	return logError(m.batcher.Stage(&m.record))
}

func (m *Mediator) flushLog() error {
	if m.batcher == nil {
		return nil
	}
	return logError(m.batcher.Flush())
}

func logError(err error) error {
	if err != nil {
		return fmt.Errorf("writing the commit log: %w", err)
	}
	return nil
}
