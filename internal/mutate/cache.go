package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// result is what became of a mutant.
type result struct {
	Name string
	// BuildDigest identifies the worker's build and the number of seeds. With another, the result is
	// out of date.
	BuildDigest    string
	DoesNotCompile bool
	ShrinkTried    bool
	trial.Result
}

// cache keeps each result as it comes, one JSON object a line, so that a run can be resumed.
type cache struct {
	lock    sync.Mutex
	file    *os.File
	results map[string]result
}

// The format's version is in the file's name.
const cacheName = "results-2.jsonl"

func openCache(folder string) (*cache, error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(folder, cacheName), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	c := &cache{file: file, results: map[string]result{}}
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		// A line that an interruption cut short only costs its trial again.
		if r := (result{}); json.Unmarshal(lines.Bytes(), &r) == nil {
			c.results[r.Name] = r
		}
	}
	_, err = file.WriteString("\n") // in case the last line was cut short
	if err := errors.Join(lines.Err(), err); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return c, nil
}

func (c *cache) get(name string) result {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.results[name]
}

func (c *cache) add(r result) error {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.results[r.Name] = r
	return json.NewEncoder(c.file).Encode(r)
}
