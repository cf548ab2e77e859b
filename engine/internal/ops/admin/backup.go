package admin

import (
	"fmt"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/archive"
	"github.com/weirmq/weir/engine/internal/durable/store"
)

// maxBackups bounds the descriptors and the dead segments that backups hold.
const maxBackups = 4

// removeLinks removes what a backup left behind that a crash cut short.
func removeLinks(dir string) { archive.RemoveLinks(dir) }

// backup has the shards log what they have yet to, and streams the store as of that moment.
func (a *service) backup(r *request) error {
	defer a.backups.Add(-1)
	if a.backups.Add(1) > maxBackups {
		return statusError{http.StatusTooManyRequests, fmt.Errorf("%d backups are running; wait for one to end", maxBackups)}
	}
	if !r.stale { // or nothing could be logged
		if err := a.Operator.Quiesce(); err != nil {
			return err
		}
	}
	var size int64
	begun := false
	err := archive.Write(r.Context(), patientWriter{r}, a.Store, a.Dir, a.logger, func(total int64) {
		size, begun = total, true
		setContentType(r.w, archive.ContentType)
		r.w.Header().Set(api.BackupBytesHeader, strconv.FormatInt(size, 10))
	})
	switch {
	case err != nil && begun:
		a.logger.Warn("a backup was cut short", "token", callerOf(r.Request).Name, "remote", r.RemoteAddr, "cause", err.Error())
		panic(http.ErrAbortHandler) // the only way left to say that the answer is not whole
	case store.IsOutOfDescriptors(err):
		return statusError{http.StatusServiceUnavailable, fmt.Errorf("%w; raise the limit on open files and try again", err)}
	case err != nil:
		return err
	}
	a.audit(r.Request, "backup", slog.Int64("bytes", size))
	return nil
}

// A patientWriter lets an answer take any time, as long as it keeps moving.
type patientWriter struct{ r *request }

func (p patientWriter) Write(b []byte) (int, error) {
	if err := p.r.Context().Err(); err != nil {
		return 0, err
	}
	allowWritesFor(p.r.w, writeTimeout)
	return p.r.w.Write(b)
}
