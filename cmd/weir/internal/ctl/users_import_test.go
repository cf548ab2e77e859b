package ctl

import (
	"strings"
	"testing"
)

func TestUsersAreReadHoweverTheFileWasSaved(t *testing.T) {
	const want = `[{"name":"a","password":"x y"},{"name":"b","password":"z:"}]`
	for _, text := range []string{
		"a:x y\nb:z:", "a:x y\r\nb:z:\r\n", "a:x y\rb:z:\r", "a:x y\r\r\nb:z:\r\r\n", "a:x y\n\ufeffb:z:\n",
		"# two\n \ta\u00a0:x y\n \nb:z:\n\n", "\r\n" + want + "\r\n",
	} {
		if got, err := parseUsers(text, true); err != nil || string(compose(got).raw) != want {
			t.Errorf("%q gives %s and error %v", text, compose(got).raw, err)
		}
	}
	if got, err := parseUsers("a: $7$x \rb:$7$y", false); err != nil || len(got) != 2 || *got[0].Hash != "$7$x" {
		t.Errorf("hashes give %s and error %v", compose(got).raw, err)
	}
}

func TestADoubtfulFileOfUsersIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "no users",
		"# none\n":                  "no users",
		"a:x\r\nb:hunter2 \r\n":     "line 2 has a blank",
		"a: hunter2":                "line 1 has a blank",
		"a:x\rb,hunter2":            "line 2 is not NAME:PASSWORD",
		"a:x\nb:hunter2\xe4":        "line 2 is not UTF-8",
		"a\x00:\x00x\x00":           "line 1 is not UTF-8",
		`{"password":"hunter2"}`:    "line 1 is JSON",
		"# c\n[{\"name\":\"a\"}]":   "line 2 is JSON",
		"[\n{\"name\":\"a\"},\n]\n": "line 3: invalid character",
		"[\n{\"roles\":\"a\"}\n]":   "line 2: roles cannot be a JSON string",
	} {
		if _, err := parseUsers(text, true); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got error %v, want %q", text, err, want)
		}
	}
}
