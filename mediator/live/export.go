package live

import (
	"log/slog"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/mediator/blockdev"
	"github.com/doorbell/doorbell/mediator/driver"
)

var operations = [...]driver.Op{nbd.Read: driver.Read, nbd.Write: driver.Write, nbd.Flush: driver.Flush, nbd.Trim: driver.Discard, nbd.Zero: driver.WriteZeroes}

func (s *Server) export() nbd.Export {
	return nbd.Export{
		Start: s.start, SizeBytes: s.sizeBytes, Linger: linger,
		// The device takes any byte offset, and writes zeros even if the controller has no command for it.
		BlockBytes: 1, NoTrim: s.device.Geometry().MaxDiscard == 0,
		Connected: func() { s.clients.Add(1) },
		Refused: func(cause error) {
			s.refused.Add(1)
			s.troubles.note(slog.LevelWarn, "refused a request", cause)
		},
		Dropped: func(cause error) {
			s.dropped.Add(1)
			s.troubles.note(slog.LevelWarn, "lost a client", cause)
		},
	}
}

// start gives the device all the calls at once, so that they can share a sync of the log.
func (s *Server) start(calls []*nbd.Call) {
	requests := make([]*blockdev.Request, 0, nbd.MaxBatchRequests)
	for _, call := range calls {
		r := s.requestOf(call)
		r.Op, r.Offset, r.Length, r.Data, r.Durable = operations[call.Command], 0, 0, call.Data, call.Durable
		if call.Command != nbd.Flush {
			r.Offset, r.Length = s.offsetBytes+call.Offset, call.Length
		}
		requests = append(requests, r)
	}
	s.device.Start(requests...)
}

// requestOf returns the request that stays with a call through all its uses.
func (s *Server) requestOf(call *nbd.Call) *blockdev.Request {
	if call.Attached == nil {
		call.Attached = &blockdev.Request{Done: func(r *blockdev.Request) {
			if r.Err != nil {
				s.troubles.note(slog.LevelError, "a request failed", r.Err)
			}
			call.Err, r.Data = r.Err, nil
			call.Finish()
		}}
	}
	return call.Attached.(*blockdev.Request)
}
