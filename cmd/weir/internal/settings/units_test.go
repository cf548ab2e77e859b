package settings

import (
	"strings"
	"testing"
	"time"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "4096": 4096, "010B": 10, "10KiB": 10 << 10, "5MB": 5e6, "5 mb": 5e6, "1KB": 1000,
		"1.5GiB": 3 << 29, "1.1KiB": 1126, "1_000kB": 1e6, "2TiB": 2 << 40, "9223372036854775807": 1<<63 - 1,
	} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v, want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a size", "64M": "not a size", "1,5MB": "not a size", "1MB2kB": "not a size", "1e3": "not a size",
		"-1MB": "negative", "0.5B": "too small", "8388608TiB": "too large",
	} {
		if _, err := parseSize(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "90s": 90 * time.Second, "30d": 720 * time.Hour, "1h 30m": 90 * time.Minute,
		"0.5d": 12 * time.Hour, "250ms": 250 * time.Millisecond,
	} {
		if got, err := parseDuration(text); got != int64(want) || err != nil {
			t.Errorf("%q: got %d, %v, want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a duration", "1M": "not a duration", "1h30": "not a duration", "60": "add a unit",
		"-1s": "negative", "0.1ns": "too small", "106752d": "too large",
	} {
		if _, err := parseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
