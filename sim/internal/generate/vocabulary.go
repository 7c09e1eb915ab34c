package generate

import (
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// Usage is how far a specification speaks of one kind of request.
type Usage struct{ Defined, Durable, Pieces bool }

// Vocabulary has a usage for each verb that submits a request.
type Vocabulary [scenario.Discard + 1]Usage

// VocabularyOf keeps a drawn workload to the requests that the specification speaks of, and the device has.
func VocabularyOf(s *spec.Spec, profile *scenario.Profile) (v Vocabulary) {
	for verb, op := range [...]spec.Operation{
		scenario.Read: spec.Read, scenario.Write: spec.Write, scenario.Flush: spec.Flush,
		scenario.WriteZeroes: spec.WriteZeroes, scenario.Discard: spec.Discard,
	} {
		if op != 0 && s.Defines(op, false) {
			v[verb] = Usage{Defined: true, Durable: s.Defines(op, true), Pieces: s.AllowsPieces(op)}
		}
	}
	if profile != nil && profile.NoWriteZeroes {
		v[scenario.WriteZeroes] = Usage{}
	}
	if profile != nil && profile.NoDiscard {
		v[scenario.Discard] = Usage{}
	}
	return v
}
