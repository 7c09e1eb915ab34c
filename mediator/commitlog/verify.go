package commitlog

import "io"

const maxListedInDoubt = 64

// Summary describes the part of a log that verified.
type Summary struct {
	// Records is the sum of the four counts by kind.
	Records                            uint64
	Starts, Intents, Outcomes, Dropped uint64

	// InDoubt counts, over all restarts, the intents that nothing closed.
	// LatestInDoubt has the sequence numbers of the last 64 of them, in order.
	InDoubt       uint64
	LatestInDoubt []uint64

	// Bytes is the size of the log without its torn tail.
	Bytes, TornBytes int64
	// Head is the last record's hash.
	Head Hash
}

// Verify reads a whole log with a Reader, and returns that Reader's error, if
// any, with a summary of what came before it. A torn tail is no error.
func Verify(source io.Reader) (Summary, error) {
	var summary Summary
	reader := NewReader(source)
	for {
		record, err := reader.Next()
		summary.addInDoubt(reader.InDoubt())
		if err != nil {
			summary.Bytes, summary.TornBytes, summary.Head = reader.Offset(), reader.TornBytes(), reader.Head()
			if err == io.EOF {
				err = nil
			}
			return summary, err
		}
		summary.count(record.Kind)
	}
}

func (s *Summary) count(kind Kind) {
	s.Records++
	switch kind {
	case Start:
		s.Starts++
	case Intent:
		s.Intents++
	case Outcome:
		s.Outcomes++
	case Dropped:
		s.Dropped++
	}
}

func (s *Summary) addInDoubt(intents []Record) {
	for i := range intents {
		s.InDoubt++
		if len(s.LatestInDoubt) == maxListedInDoubt {
			s.LatestInDoubt = s.LatestInDoubt[1:]
		}
		s.LatestInDoubt = append(s.LatestInDoubt, intents[i].Sequence)
	}
}
