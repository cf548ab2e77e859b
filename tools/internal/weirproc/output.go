package weirproc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// output collects what a process writes.
type output struct {
	mu    sync.Mutex
	bytes []byte
	grown chan struct{} // closed and replaced at each write
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bytes = append(o.bytes, b...)
	close(o.grown)
	o.grown = make(chan struct{})
	return len(b), nil
}

// lines returns the finished lines, and a channel that says when there may be more.
func (o *output) lines() ([]string, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	finished := string(o.bytes[:bytes.LastIndexByte(o.bytes, '\n')+1])
	return slices.Collect(strings.Lines(finished)), o.grown
}

// Output returns the lines written so far, to stdout or stderr.
func (p *Process) Output() string {
	lines, _ := p.output.lines()
	return strings.Join(lines, "")
}

// Entry is a line of the JSON log. Values other than strings are left as JSON.
type Entry map[string]string

// ParseEntry returns nil for a line that is not a JSON object.
func ParseEntry(line string) Entry {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(line), &fields) != nil {
		return nil
	}
	entry := make(Entry, len(fields))
	for key, raw := range fields {
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(raw)
		}
		entry[key] = text
	}
	return entry
}

// Logged returns the entries so far that have this message.
func (p *Process) Logged(message string) []Entry {
	var entries []Entry
	for line := range strings.Lines(p.Output()) {
		if entry := ParseEntry(line); entry["msg"] == message {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Await waits for the first entry with this message.
func (p *Process) Await(message string, limit time.Duration) (Entry, error) {
	line, err := p.AwaitLine(func(line string) bool { return ParseEntry(line)["msg"] == message }, limit)
	if err != nil {
		return nil, fmt.Errorf("waiting for %q in the log: %w", message, err)
	}
	return ParseEntry(line), nil
}

// AwaitLine waits for the first line of output that matches.
func (p *Process) AwaitLine(matches func(line string) bool, limit time.Duration) (string, error) {
	timeout := time.After(limit)
	for seen, exited := 0, false; ; {
		lines, grown := p.output.lines()
		for ; seen < len(lines); seen++ {
			if matches(lines[seen]) {
				return lines[seen], nil
			}
		}
		if exited {
			return "", fmt.Errorf("weir has ended with %v:\n%s", p.cmd.ProcessState, p.Output())
		}
		select {
		case <-grown:
		case <-p.exited:
			exited = true
		case <-timeout:
			return "", fmt.Errorf("no such line after %v:\n%s", limit, p.Output())
		}
	}
}
