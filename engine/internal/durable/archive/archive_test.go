package archive

import (
	"archive/tar"
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/clock"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
)

// noShards stands in for those of a broker without clients.
type noShards struct{}

func (noShards) Wake(int)                                               {}
func (noShards) Post(int, []message.Delivery, int64) []message.Delivery { return nil }
func (noShards) Pinned(func(uint64)) error                              { return nil }
func (noShards) Shed(int64) (bool, error)                               { return false, nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a running store, and the values of the objects that it began with.
func open(t *testing.T, dir string) (st *store.Store, values string) {
	t.Helper()
	st, err := store.Open(dir, store.Options{Log: log.Options{Shards: 1, SyncInterval: time.Hour}, Clock: clock.System(), Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	must(t, st.Objects(func(o record.Object) { values += string(o.Value) }))
	st.Log().Start(noShards{})
	st.Start(noShards{})
	t.Cleanup(func() {
		st.StopKeeping()
		must(t, st.Close())
	})
	return st, values
}

func TestOnlyAWholeArchiveBecomesAStore(t *testing.T) {
	dir := t.TempDir()
	st, _ := open(t, dir)
	must(t, st.PutObjects(record.Object{Kind: record.UserObject, Name: "ann", Value: []byte("copied")}))
	server := httptest.NewServer(Handler(st, dir, slog.New(slog.DiscardHandler)))
	defer server.Close()
	response, err := http.Get(server.URL)
	must(t, err)
	whole, err := io.ReadAll(response.Body)
	must(t, err)
	must(t, response.Body.Close())
	size, err := strconv.ParseInt(response.Header.Get(api.BackupBytesHeader), 10, 64)
	must(t, err)
	if left, _ := filepath.Glob(filepath.Join(dir, linksPattern)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}

	to := t.TempDir()
	must(t, Extract(bytes.NewReader(whole), size, to))
	if _, values := open(t, to); values != "copied" {
		t.Errorf("the copy has %q", values)
	}

	flipped := bytes.Clone(whole)
	flipped[1000] ^= 1
	var foreign bytes.Buffer
	must(t, tar.NewWriter(&foreign).WriteHeader(&tar.Header{Name: "../elsewhere"}))
	for want, content := range map[string][]byte{"checksums": flipped, "unexpected EOF": whole[:len(whole)-2048], "not a segment that was announced": foreign.Bytes()} {
		if err := Extract(bytes.NewReader(content), size, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
