package halftested

import "testing"

func TestBoth(t *testing.T) {
	if !Both(true, true) || Both(false, true) {
		t.Fail()
	}
}
