package live

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/blockdev"
)

// report saves an incident, and then logs it with the command that repeats it.
func (s *Server) report(incident blockdev.Incident) {
	fields := []any{"kind", string(incident.Kind), "driver", incident.Driver, "sha256", incident.SHA256}
	if incident.IsFallback {
		fields = append(fields, "fallback", true)
	}
	if r := incident.Request; r.Request != 0 {
		fields = append(fields, "operation", r.Op.String(), "lba", uint64(r.LBA), "blocks", uint64(r.Blocks))
	}
	if v := incident.Verdict; v.Field != "" {
		fields = append(fields, "clause", v.Clause, "field", v.Field, "want", v.Want, "got", v.Got)
	}
	fields = append(fields, "detail", words.Printable(incident.Detail))
	if incident.Stderr != "" {
		fields = append(fields, "stderr", words.Printable(incident.Stderr))
	}
	if path, err := s.incidents.save(string(incident.Kind), incident.Scenario); err != nil {
		fields = append(fields, "not_saved", inert(err))
	} else if builtIn[incident.Driver] != nil {
		fields = append(fields, "scenario", path) // the gate takes only files
	} else {
		fields = append(fields, "scenario", path, "run", gateCommand(incident.Driver, path, s.config.SpecPath))
	}
	s.log.Error("incident", fields...)
}

func gateCommand(driver, scenario, spec string) string {
	command := "doorbell gate " + loggedWord(driver) + " --scenario " + loggedWord(scenario)
	if spec != "" {
		command += " --spec " + loggedWord(spec)
	}
	return command
}

// loggedWord quotes a path for a shell, so that it stays one word even when it is pasted from a log
// that has doubled its backslashes. The usual escape of a single quote would then end the quoting.
func loggedWord(path string) string {
	if !strings.Contains(path, "'") {
		return words.ShellWord(path)
	}
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return "$'" + words.Printable(strings.NewReplacer(`\`, `\\`, "'", `\x27`).Replace(path)) + "'"
}

// The oldest incidents are removed to keep their folder within these.
const (
	maxIncidentFiles = 100
	maxIncidentBytes = 16 << 20
)

// abandonedAfter is the age at which an unfinished file is taken to be that of a killed server.
const abandonedAfter = time.Minute

var incidentName = regexp.MustCompile(`^incident-(\d{6,18})-[a-z-]+\.scenario$`)

// incidentFolder numbers its files, since a clock may go back. It keeps no count of its own, and
// so is right across restarts and when an operator takes files away. It leaves other files alone.
type incidentFolder struct {
	path string
	lock sync.Mutex
}

type savedIncident struct {
	name      string
	number    uint64
	sizeBytes int64
}

func openIncidentFolder(path string) (*incidentFolder, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, fmt.Errorf("making the folder for incidents: %w", err)
	}
	return &incidentFolder{path: path}, nil
}

func (f *incidentFolder) save(kind, scenario string) (path string, err error) {
	if len(scenario) == 0 || len(scenario) > maxIncidentBytes {
		return "", fmt.Errorf("its scenario has %d bytes", len(scenario))
	}
	f.lock.Lock()
	defer f.lock.Unlock()
	atomicfile.RemoveDrafts(f.path, abandonedAfter)
	saved, err := f.list()
	if err != nil {
		return "", err
	}
	number, totalBytes := uint64(1), int64(len(scenario))
	for _, file := range saved {
		number, totalBytes = file.number+1, totalBytes+file.sizeBytes
	}
	for ; len(saved) >= maxIncidentFiles || totalBytes > maxIncidentBytes; saved = saved[1:] {
		if err := os.Remove(filepath.Join(f.path, saved[0].name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		totalBytes -= saved[0].sizeBytes
	}
	path = filepath.Join(f.path, fmt.Sprintf("incident-%06d-%s.scenario", number, kind))
	return path, atomicfile.WriteFile(path, []byte(scenario))
}

// list returns the oldest first.
func (f *incidentFolder) list() (saved []savedIncident, err error) {
	entries, err := os.ReadDir(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		match := incidentName.FindStringSubmatch(entry.Name())
		if info, err := entry.Info(); match != nil && err == nil && info.Mode().IsRegular() {
			number, _ := strconv.ParseUint(match[1], 10, 64) // 18 digits fit
			saved = append(saved, savedIncident{entry.Name(), number, info.Size()})
		}
	}
	slices.SortFunc(saved, func(a, b savedIncident) int { return cmp.Compare(a.number, b.number) })
	return saved, nil
}
