package admin

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
)

func (a *service) status(r *request) error {
	s, err := a.Whole.Status(r.Context())
	if err != nil {
		return err
	}
	s.Version, s.StartedAt, s.Listeners, s.Shards, s.Sync = a.About.Version, a.About.StartedAt, a.About.Listeners, a.About.Shards, a.About.Sync
	s.Now = time.Now().UTC()
	r.warnIfIncomplete(s.Incomplete)
	return answer(r, s)
}

func (a *service) reload(r *request) error {
	needRestart, err := a.Reload()
	if clustered.IsUnavailable(err) {
		return err
	} else if err != nil {
		return statusError{http.StatusBadRequest, err}
	}
	return logAndAnswer(a, r, "reload", api.Reloaded{NeedRestart: append([]string{}, needRestart...), Node: a.Whole.Name()})
}

func (a *service) compact(r *request) error {
	result, err := a.Whole.Compact(r.Context())
	if err != nil {
		return err
	}
	r.warnIfIncomplete(result.Incomplete)
	return logAndAnswer(a, r, "compact", result, slog.Int64("bytes_before", result.BytesBefore), slog.Int64("bytes_after", result.BytesAfter), incompleteAttr(result.Incomplete))
}
