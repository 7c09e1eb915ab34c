//go:build amd64 || arm64

package artifact

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
)

func TestAnExecutableIsKnownByItsContent(t *testing.T) {
	image := hostiletest.Executable(t, "none")
	path := fileOf(t, "misnamed.wasm", string(image))
	if opened, err := Open(t.Context(), path, Options{}); err == nil {
		opened.Close()
	} else if errors.Is(err, confine.ErrUnavailable) {
		testenv.Lack(t, err)
	}
	assert.True(t, string(image) == string(requireWorks(t, path, Executable).Image))
}
