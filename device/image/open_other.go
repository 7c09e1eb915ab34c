//go:build !linux

package image

import "errors"

func openFile(string, Config) (storage, int64, error) {
	return nil, 0, errors.New("an image can be served only on Linux")
}
