package trial

import (
	"fmt"
	"io/fs"
	"regexp"

	"github.com/doorbell/doorbell/corpus"
)

var claimLine = regexp.MustCompile(`(?m)^# fails-under: (\S+)\r?$`)

// FailsUnder returns the mutant or specification under which a scenario of the corpus claims to fail.
func FailsUnder(path string) (string, error) {
	text, err := fs.ReadFile(corpus.FS(), path)
	if err != nil {
		return "", err
	}
	claims := claimLine.FindAllSubmatch(text, -1)
	if len(claims) != 1 {
		return "", fmt.Errorf("corpus/%s needs one line `# fails-under: NAME`, and has %d", path, len(claims))
	}
	return string(claims[0][1]), nil
}
