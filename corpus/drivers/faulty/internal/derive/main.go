// Command derive writes the faulty drivers. The gate builds a folder by itself, so each has to be a whole driver.
package main

import (
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const heading = "// Code generated from ../../plain by ../internal/derive. DO NOT EDIT.\n\n"

func main() {
	files, err := derive("../plain/driver.go")
	if err != nil {
		log.Fatal(err)
	}
	for path, source := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, source, 0o666); err != nil {
			log.Fatal(err)
		}
	}
}

// derive returns each driver's source by its path.
func derive(plainPath string) (map[string][]byte, error) {
	plain, err := os.ReadFile(plainPath)
	if err != nil {
		return nil, err
	}
	_, body, _ := strings.Cut(string(plain), "\npackage plain\n")
	files := map[string][]byte{}
	for _, b := range bugs {
		if places := strings.Count(body, b.right); places != 1 {
			return nil, fmt.Errorf("%s: %q is in %d places of %s", b.name, b.right, places, plainPath)
		}
		name := strings.ReplaceAll(b.name, "-", "")
		source := fmt.Sprintf("%s// Package %s is a driver that %s (%s).\npackage %[2]s\n", heading, name, b.summary, b.source)
		formatted, err := format.Source([]byte(source + strings.Replace(body, b.right, b.wrong, 1)))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.name, err)
		}
		files[filepath.Join(b.name, "driver.go")] = formatted
	}
	files[triggeredPath], err = format.Source([]byte(triggeredHead + strings.Replace(body, setLBA, triggeredLBA, 1) + triggeredTail))
	return files, err
}
