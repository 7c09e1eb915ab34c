//go:build linux

package vm

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ownExecutable holds even after the file was replaced or deleted.
const ownExecutable = "/proc/self/exe"

// buildInitramfs returns the guest's whole file system.
func buildInitramfs(config Config, modules []File) ([]byte, error) {
	a := archive{modes: map[string]uint32{"/": unix.S_IFDIR}}
	for _, folder := range []string{"/dev", "/proc", "/sys", "/tmp", InputFolder, OutputFolder} {
		a.add(folder, unix.S_IFDIR, nil)
	}
	if err := a.addProgram(); err != nil {
		return nil, fmt.Errorf("copy this program into the guest: %w", err)
	}
	p := bootPlan{Commands: config.Commands}
	if slices.Contains(config.Modules, "nvme") {
		for index, drive := range config.Drives {
			p.Disks += len(drive.ports(index)) * (1 + len(drive.MoreNamespaces))
		}
	}
	for _, module := range modules {
		name := "/rig/modules/" + module.Name
		p.Modules = append(p.Modules, name)
		a.add(name, unix.S_IFREG, module.Data)
	}
	for _, file := range config.Files {
		if !fs.ValidPath(file.Name) || strings.ContainsRune(file.Name, 0) || !a.add(path.Join(InputFolder, file.Name), unix.S_IFREG, file.Data) {
			return nil, fmt.Errorf("input file %q: the name must be a clean relative path that no other file uses", file.Name)
		}
	}
	text, err := json.Marshal(p)
	a.add(planPath, unix.S_IFREG, text)
	a.entry("TRAILER!!!", 0, nil)
	return a.Bytes(), err
}

// archive is a cpio file in the "newc" format.
type archive struct {
	bytes.Buffer
	modes map[string]uint32
}

// add also adds the folders above name. It reports false if the name is taken.
func (a *archive) add(name string, kind uint32, data []byte) bool {
	if taken, ok := a.modes[name]; ok {
		return taken == unix.S_IFDIR && kind == unix.S_IFDIR
	}
	if !a.add(path.Dir(name), unix.S_IFDIR, nil) {
		return false
	}
	a.modes[name] = kind
	a.entry(name[1:], kind|0o755, data)
	return true
}

func (a *archive) entry(name string, mode uint32, data []byte) {
	a.WriteString("070701")
	// Inode, mode, owner, group, links, time, size, four device numbers, name size, checksum.
	for _, field := range []int{len(a.modes), int(mode), 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(a, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), data} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}

func (a *archive) addCopy(name, source string) error {
	data, err := os.ReadFile(source)
	a.add(name, unix.S_IFREG, data)
	return err
}

// addProgram adds this executable and, if it is dynamic, what it needs to start.
func (a *archive) addProgram() error {
	program, err := elf.Open(ownExecutable)
	if err != nil {
		return err
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, err := io.ReadAll(segment.Open())
		if err != nil {
			return err
		}
		interpreter := strings.TrimRight(string(name), "\x00")
		if err := a.addCopy(path.Join("/", interpreter), interpreter); err != nil {
			return err
		}
		if err := a.addLibraries(); err != nil {
			return err
		}
	}
	return a.addCopy(programPath, ownExecutable)
}

// addLibraries copies those that this process has loaded, which saves repeating
// the dynamic linker's search.
func (a *archive) addLibraries() error {
	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(mappings)) {
		at := strings.IndexByte(line, '/')
		if at < 0 || !strings.Contains(line[:at], " r-xp ") {
			continue
		}
		// After an upgrade, the new library at the same path serves as well.
		source := strings.TrimSuffix(strings.TrimSpace(line[at:]), " (deleted)")
		if name := sharedName(source); name != "" {
			if err := a.addCopy(path.Join(libraryFolder, name), source); err != nil {
				return err
			}
		}
	}
	return nil
}

// sharedName returns the name that programs ask for a library by, or "".
func sharedName(library string) string {
	file, err := elf.Open(library)
	if err != nil {
		return ""
	}
	defer file.Close()
	names, _ := file.DynString(elf.DT_SONAME)
	return strings.Join(names, "")
}
