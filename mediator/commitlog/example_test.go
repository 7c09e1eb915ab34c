package commitlog_test

import (
	"fmt"
	"os"

	"github.com/doorbell/doorbell/mediator/commitlog"
)

// A mediator dies with a command outstanding, and the next one finds it in doubt.
func Example() {
	storage, err := os.CreateTemp("", "commitlog")
	check(err)
	defer os.Remove(storage.Name())
	defer storage.Close()

	first := commitlog.New(storage, commitlog.SyncAlways)
	_, err = first.Recover()
	check(err)
	check(first.Append(&commitlog.Record{Kind: commitlog.Start}))
	check(first.Append(&commitlog.Record{Kind: commitlog.Intent, Request: 7}))

	inDoubt, err := commitlog.New(storage, commitlog.SyncAlways).Recover()
	check(err)
	fmt.Println("in doubt: request", inDoubt[0].Request)

	summary, err := commitlog.Verify(storage)
	check(err)
	fmt.Println(summary.Records, "records verify")
	// Output:
	// in doubt: request 7
	// 2 records verify
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
