package artifact

import (
	"context"
	"io/fs"
	"os"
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

// Sources holds the source of the Go packages that a driver may import, and the pages that its
// author needs, under the paths that they have in the repository. It is for Doorbell's own
// packages, not for users.
func Sources() fs.FS { return doorbell.Sources() }

// BuildInputs returns the files of a folder that [Build] compiles, and the root of the Go that it
// uses. It is for Doorbell's own packages, not for users.
func BuildInputs(ctx context.Context, folder string) (files map[string][]byte, goRoot string, err error) {
	found, err := readFolder(folder)
	if err != nil {
		return nil, "", err
	}
	tools, err := findToolchain(ctx, os.TempDir())
	return found.files, tools.root, err
}

// Scaffold returns, by path, the files that a Go driver is built among: the packages that it may
// import, as a module with no dependencies in helper/, and a driver/go.mod that uses that module
// offline. It is for Doorbell's own packages, not for users.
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
