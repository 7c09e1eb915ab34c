package devicetest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryCaseNamesAClause(t *testing.T) {
	for _, c := range allCases() {
		assert.Regexp(t, `^NVM Express .+ Specification, revision \d\.\d, section \d+(\.\d+)+, ".+"$`, c.clause.String(), c.name)
	}
}
