package passwords_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weirmq/weir/engine/internal/access/passwords"
)

func TestLoadNeverSeesHalfAnEdit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	var text strings.Builder
	for i := range 500 {
		fmt.Fprintf(&text, "%d:%s\n", i, bcryptVector)
	}
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	edited := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 30 && err == nil; i++ { // each moves all the lines after it
			_, err = passwords.Edit(path, fmt.Sprint(i), "")
		}
		edited <- err
	}()
	for len(edited) == 0 {
		if file, err := passwords.Load(path); err != nil || file.Lookup("499") == nil {
			t.Errorf("the last user is missing (%v)", err)
			break
		}
	}
	if err := <-edited; err != nil {
		t.Fatal(err)
	}
}

func TestAMissingFileSaysHowToMakeOne(t *testing.T) {
	if _, err := passwords.Load(filepath.Join(t.TempDir(), "users")); !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), "weir passwd") {
		t.Errorf("got error %v", err)
	}
}

func TestEditTurnsUTF16IntoUTF8(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("jürgen:" + bcryptVector + "\r\n")
	if err == nil {
		err = os.WriteFile(path, []byte(saved), 0o600)
	}
	if err == nil {
		_, err = passwords.Edit(path, "ann", bcryptVector)
	}
	if got := read(t, path); err != nil || got != "jürgen:"+bcryptVector+"\r\nann:"+bcryptVector+"\r\n" {
		t.Errorf("got %q (%v)", got, err)
	}
}
