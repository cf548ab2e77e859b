package admin

import (
	"fmt"
	"log/slog"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
	"github.com/weirmq/weir/engine/internal/ops/why"
	"github.com/weirmq/weir/engine/internal/shard/system"
)

func (a *service) deleteAllRetained(r *request) error {
	r.require("filter")
	filter, result := r.filter("filter"), api.DeletedValues{DryRun: r.flag("dry_run"), Topics: []string{}}
	if system.IsSystem(filter) {
		r.wrong("filter", "is for $SYS, whose values are the broker's own")
	}
	if r.err != nil {
		return r.err
	}
	err := a.Operator.DeleteAllRetained(r.Context(), filter, result.DryRun, func(topic string, bytes int64) {
		result.Values, result.Bytes = result.Values+1, result.Bytes+bytes
		if len(result.Topics) < clustered.ShownDeleted {
			result.Topics = append(result.Topics, topic)
		}
	})
	if !result.DryRun && (err == nil || result.Values > 0) {
		a.audit(r.Request, "delete retained", slog.String("filter", filter), slog.Int("values", result.Values), slog.Bool("whole", err == nil))
	}
	if err != nil {
		return fmt.Errorf("stopped after %s: %w", why.Counted(result.Values, "value"), err)
	}
	return answer(r, result)
}
