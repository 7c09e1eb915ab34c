package powercut

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// blockReader reads blocks, and says what each holds.
type blockReader struct {
	disk *direct.Disk
	// firstFormat is set for a record of version 1, whose blocks hold that pattern and no stamp.
	firstFormat *direct.Pattern

	data, scratch []byte
	contents      []content
}

// read returns a slice that is good until the next call.
func (r *blockReader) read(blocks fence.Window) ([]content, error) {
	blockBytes := r.disk.Geometry().BlockBytes
	r.data, r.scratch = resized(r.data, int(blocks.Blocks)*blockBytes), resized(r.scratch, blockBytes)
	r.contents = resized(r.contents, int(blocks.Blocks))
	err := r.disk.Read(blocks.First, r.data)
	if err != nil && !isMediaError(err) {
		return nil, err
	}
	for i := range r.contents {
		lba, block := blocks.First+nvme.LBA(i), r.data[i*blockBytes:][:blockBytes]
		// The error of a longer read does not say which block is at fault.
		blockErr := err
		if err != nil && blocks.Blocks > 1 {
			blockErr = r.disk.Read(lba, block)
		}
		switch {
		case isMediaError(blockErr):
			r.contents[i] = content{condition: unreadable}
		case blockErr != nil:
			return nil, blockErr
		default:
			r.contents[i] = r.identify(block, lba)
		}
	}
	return r.contents, nil
}

func (r *blockReader) identify(block []byte, lba nvme.LBA) content {
	if r.firstFormat != nil {
		if _, wrong := r.firstFormat.FirstWrong(block, lba); !wrong {
			return content{whole, stamp{r.firstFormat.Execution, onlyWrite, lba}}
		}
	}
	return identify(block, r.scratch)
}

func resized[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// isMediaError reports whether the media cannot give a block back. No other status says anything about the data.
func isMediaError(err error) bool {
	const mediaErrorType = 2
	failure, failed := errors.AsType[*direct.StatusError](err)
	return failed && failure.Status>>8 == mediaErrorType
}
