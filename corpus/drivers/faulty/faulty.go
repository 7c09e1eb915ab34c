// Package faulty lists drivers that each have one bug that was fixed in a real driver.
// Each is the plain driver but for that bug, in a folder that doorbell gate takes as it is.
package faulty

//go:generate go run ./internal/derive

import (
	commandidsticks "github.com/doorbell/doorbell/corpus/drivers/faulty/command-id-sticks"
	countoffbyone "github.com/doorbell/doorbell/corpus/drivers/faulty/count-off-by-one"
	discardlength32bits "github.com/doorbell/doorbell/corpus/drivers/faulty/discard-length-32-bits"
	discardtozero "github.com/doorbell/doorbell/corpus/drivers/faulty/discard-to-zero"
	flushneversent "github.com/doorbell/doorbell/corpus/drivers/faulty/flush-never-sent"
	ignoretransferlimit "github.com/doorbell/doorbell/corpus/drivers/faulty/ignore-transfer-limit"
	lba32bits "github.com/doorbell/doorbell/corpus/drivers/faulty/lba-32-bits"
	listfortwopages "github.com/doorbell/doorbell/corpus/drivers/faulty/list-for-two-pages"
	pagesroundeddown "github.com/doorbell/doorbell/corpus/drivers/faulty/pages-rounded-down"
	rangecountnotzerobased "github.com/doorbell/doorbell/corpus/drivers/faulty/range-count-not-zero-based"
	secondlistunfilled "github.com/doorbell/doorbell/corpus/drivers/faulty/second-list-unfilled"
	sglflag "github.com/doorbell/doorbell/corpus/drivers/faulty/sgl-flag"
	untranslatedaddress "github.com/doorbell/doorbell/corpus/drivers/faulty/untranslated-address"
	writethroughwithoutfua "github.com/doorbell/doorbell/corpus/drivers/faulty/write-through-without-fua"
	wrongblocksize "github.com/doorbell/doorbell/corpus/drivers/faulty/wrong-block-size"
	"github.com/doorbell/doorbell/mediator/driver"
)

// Driver is a faulty driver. Its name is that of its folder.
type Driver struct {
	Name string
	New  driver.Factory
}

// All returns every one.
func All() []Driver {
	return []Driver{
		{"lba-32-bits", lba32bits.New},
		{"count-off-by-one", countoffbyone.New},
		{"wrong-block-size", wrongblocksize.New},
		{"list-for-two-pages", listfortwopages.New},
		{"pages-rounded-down", pagesroundeddown.New},
		{"second-list-unfilled", secondlistunfilled.New},
		{"untranslated-address", untranslatedaddress.New},
		{"sgl-flag", sglflag.New},
		{"ignore-transfer-limit", ignoretransferlimit.New},
		{"flush-never-sent", flushneversent.New},
		{"write-through-without-fua", writethroughwithoutfua.New},
		{"range-count-not-zero-based", rangecountnotzerobased.New},
		{"discard-length-32-bits", discardlength32bits.New},
		{"discard-to-zero", discardtozero.New},
		{"command-id-sticks", commandidsticks.New},
	}
}
