package archive

import (
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/store"
)

// stallLimit is how long a reader may take nothing.
const stallLimit = time.Minute

// Handler answers GET with the store that is open in dir, and with the size of its files in
// api.BackupBytesHeader. A store that cannot be sent now gets 503. The caller checks who asks.
func Handler(st *store.Store, dir string, logger *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.Header().Set("Allow", http.MethodGet)
			http.Error(w, "the store is read with GET", http.StatusMethodNotAllowed)
			return
		}
		begun := false
		err := Write(r.Context(), movingWriter{w}, st, dir, logger, func(size int64) {
			begun = true
			w.Header().Set("Content-Type", ContentType)
			w.Header().Set(api.BackupBytesHeader, strconv.FormatInt(size, 10))
		})
		switch {
		case err != nil && begun:
			logger.Warn("a copy of the store was cut short", "remote", r.RemoteAddr, "cause", err.Error())
			panic(http.ErrAbortHandler) // the only way left to say that the answer is not whole
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

// A movingWriter fails once its reader has stalled.
type movingWriter struct{ w http.ResponseWriter }

func (m movingWriter) Write(b []byte) (int, error) {
	_ = http.NewResponseController(m.w).SetWriteDeadline(time.Now().Add(stallLimit)) // if it fails, so does the write
	return m.w.Write(b)
}
