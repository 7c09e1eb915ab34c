package driver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestACloneOfAHelloSharesNoMemory(t *testing.T) {
	hello := driver.Hello{BlockBytes: 512, ListPages: [][]nvme.IOVA{{1, 2}, {3, 4}}}
	clone := hello.Clone()
	hello.ListPages[0][1], hello.ListPages[1] = 9, nil
	assert.Equal(t, driver.Hello{BlockBytes: 512, ListPages: [][]nvme.IOVA{{1, 2}, {3, 4}}}, clone)
}
