package weirproc

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Get fetches a path from the admin address.
func (p *Process) Get(path string) (status int, body string, err error) {
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + p.Admin + path)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Metrics returns each sample under its name and labels, as they are written.
func (p *Process) Metrics() (map[string]float64, error) {
	status, page, err := p.Get("/metrics")
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("/metrics: status %d: %s", status, page)
	}
	samples := make(map[string]float64)
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space+1:]), 64)
		if space < 0 || err != nil {
			return nil, fmt.Errorf("/metrics: %q is not a sample", line)
		}
		samples[line[:space]] = value
	}
	return samples, nil
}
