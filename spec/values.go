package spec

import "github.com/doorbell/doorbell/spec/internal/syntax"

// values is the value of each name that an expression can read: the command's
// fields, then the facts.
type values [syntax.NumberCount]uint64

// load reports false for facts that contradict each other.
func (v *values) load(facts *Facts) bool {
	v[syntax.ReqLBA] = facts.LBA
	v[syntax.ReqLen] = facts.Len
	v[syntax.ReqDurable] = syntax.Truth(facts.Durable)
	v[syntax.ReqProgress] = facts.Progress
	v[syntax.ReqLeft] = facts.Len - facts.Progress
	v[syntax.ReqAllFUA] = syntax.Truth(facts.AllFUA)
	v[syntax.ReqFlushed] = syntax.Truth(facts.Flushed)
	v[syntax.DeviceNSID] = facts.Namespace
	v[syntax.DeviceBlocks] = facts.Capacity
	v[syntax.DeviceLimit] = facts.Limit
	v[syntax.DeviceTrustsFUA] = syntax.Truth(facts.TrustFUA)
	return facts.Progress <= facts.Len
}
