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
	return p.GetAs("", path)
}

// GetAs is Get with a bearer token, unless that is empty.
func (p *Process) GetAs(token, path string) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet, "http://"+p.Admin+path, nil)
	if err != nil {
		return 0, "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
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
