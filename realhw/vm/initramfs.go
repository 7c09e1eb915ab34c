//go:build linux

package vm

import (
	"bytes"
	"encoding/json"
	"fmt"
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
	for _, folder := range []string{"/dev", "/proc", "/sys", "/tmp", ProgramFolder, InputFolder, OutputFolder} {
		a.add(folder, unix.S_IFDIR, nil)
	}
	if err := a.addOwnProgram(); err != nil {
		return nil, fmt.Errorf("copy this program into the guest: %w", err)
	}
	for _, program := range config.Programs {
		if err := a.addHostProgram(program); err != nil {
			return nil, fmt.Errorf("copy %s into the guest: %w", program, err)
		}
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

// addCopy leaves a file that is there already, as a library that two programs share is.
func (a *archive) addCopy(name, source string) error {
	if _, isThere := a.modes[name]; isThere {
		return nil
	}
	data, err := os.ReadFile(source)
	a.add(name, unix.S_IFREG, data)
	return err
}
