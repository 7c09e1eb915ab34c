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

	// Earlier counts the records before the first that was read, which were in
	// older segments. Skipped counts those that a running mediator deleted
	// after the reading had begun, before it reached them.
	Earlier, Skipped uint64
	// Segments counts the files that were read in a folder, and Segment names
	// the one in which the reading stopped.
	Segments int
	Segment  string
}

// Verify reads a whole log with a Reader, and returns that Reader's error, if
// any, with a summary of what came before it. A torn tail is no error.
func Verify(source io.Reader) (Summary, error) {
	reader := NewReader(source)
	err := readToEnd(reader.Next)
	return reader.Summary(), err
}

// VerifyFolder is Verify for the folder at path, with a FolderReader.
func VerifyFolder(path string) (Summary, error) {
	reader := NewFolderReader(path)
	defer reader.Close()
	err := readToEnd(reader.Next)
	return reader.Summary(), err
}

func readToEnd(next func() (*Record, error)) (err error) {
	for err == nil {
		_, err = next()
	}
	if err == io.EOF {
		return nil
	}
	return err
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
