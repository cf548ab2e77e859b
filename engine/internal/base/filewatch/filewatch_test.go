package filewatch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestALookSeesEachKindOfChange(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(path, text string) error {
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
	}
	paths := []string{"key", "pipe", "plain"}
	var last State
	step := func(what string, err error, want ...string) {
		t.Helper()
		now := Look(paths)
		if got := now.Changed(last); err != nil || !slices.Equal(got, want) || now.Equal(last) != (want == nil) {
			t.Errorf("%s changes %q (%v), want %q", what, got, err, want)
		}
		last = now
	}
	step("creating", errors.Join(write("first/key", "1"), os.Symlink("first", "..data"), os.Symlink("..data/key", "key"), write("plain", "1")), "key", "plain")
	step("a pipe", syscall.Mkfifo("pipe", 0o600))
	step("a file that nothing leads to", write("second/key", "2"))
	step("swapping a link on the way", errors.Join(os.Symlink("second", "draft"), os.Rename("draft", "..data")), "key")
	step("renaming", errors.Join(write("draft", "2"), os.Rename("draft", "plain")), "plain")
	full := last
	step("writing in place", write("plain", ""), "plain")
	if !last.Emptied("plain", full) || last.Emptied("plain", last) || last.Emptied("key", full) {
		t.Error("only plain has been emptied, and only once")
	}
	step("removing", os.RemoveAll("second"), "key")
}

func TestFilesAreTakenAtRestAndTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		second := func() int64 { return int64(time.Since(began) / time.Second) }
		inForce := State{"file": {}}
		var calls []string
		watch := Start(Options{
			Interval: time.Second,
			Look: func() (State, State) {
				size := min(second(), 3) // it is written for three seconds, and again later
				if second() >= 400 {
					size = 4
				}
				return State{"file": {size: size}}, inForce
			},
			Doubt: func(State, time.Duration) bool { return false },
			Take: func(settled State, again bool) error {
				calls = append(calls, fmt.Sprint(second(), again))
				if second() < 150 {
					return errors.New("not yet")
				}
				inForce = settled
				return nil
			},
		})
		time.Sleep(time.Hour)
		watch.Close()
		want := []string{"4 false", "6 true", "10 true", "18 true", "34 true", "66 true", "126 true", "186 true", "401 false"}
		if !slices.Equal(calls, want) {
			t.Errorf("got %q, want %q", calls, want)
		}
	})
}

func TestDoubtfulFilesRestLongerAndRestlessOnesAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		second := func() int64 { return int64(time.Since(began) / time.Second) }
		inForce := State{"file": {size: 50}}
		var calls []string
		watch := Start(Options{
			Interval: time.Second,
			Look: func() (State, State) {
				size := min(second(), 400) // from 200 on, it grows for a long time
				switch {
				case second() < 15: // its writer pauses
					size = 20
				case second() < 100:
					size = 60
				case second() < 200: // it is shorter for good
					size = 30
				}
				return State{"file": {size: size}}, inForce
			},
			Doubt: func(settled State, _ time.Duration) bool { return settled.Lost("file", inForce) > 0 },
			Take: func(settled State, _ bool) error {
				calls, inForce = append(calls, fmt.Sprint(second(), settled["file"].size)), settled
				return nil
			},
			Restless: func(paths []string) { calls = append(calls, fmt.Sprint(second(), paths)) },
		})
		time.Sleep(time.Hour)
		watch.Close()
		if want := []string{"16 60", "115 30", "259 [file]", "401 400"}; !slices.Equal(calls, want) {
			t.Errorf("got %q, want %q", calls, want)
		}
	})
}

func TestEndsWithinLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for text, want := range map[string]bool{"": false, "\n": false, "a\r\n": false, "a\x00\n\x00": false, "a": true, "a\nb": true, "\n\x00b\x00": true} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil || Look([]string{path}).EndsWithinLine(path) != want {
			t.Errorf("%q does not give %v (%v)", text, want, err)
		}
	}
}
