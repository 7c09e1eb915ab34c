package artifact

import (
	"io/fs"
	"path"
	"strings"

	"github.com/doorbell/doorbell"
)

const (
	helperModule = "github.com/doorbell/doorbell"
	// language is the version of Go that the helper is written in, and a driver is built as.
	language = "1.26"
)

// helperPackages are all that a driver may import besides the standard library.
var helperPackages = []string{"device/nvme", "mediator/driver", "mediator/driver/guest"}

// Sources holds the Go helper's source and the pages that a driver's author needs, under
// the paths that they have in the repository.
func Sources() fs.FS { return doorbell.Sources() }

// Scaffold returns, by path, the files around a driver in Go when it is built: the helper as a
// module that needs no other, in helper/, and a driver/go.mod with which a driver builds offline.
func Scaffold() (map[string][]byte, error) {
	files := map[string][]byte{
		"driver/go.mod": []byte(driverModule),
		"helper/go.mod": []byte("module " + helperModule + "\n\ngo " + language + "\n"),
	}
	err := fs.WalkDir(Sources(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go") {
			files["helper/"+name], err = fs.ReadFile(Sources(), name)
		}
		return err
	})
	return files, err
}
