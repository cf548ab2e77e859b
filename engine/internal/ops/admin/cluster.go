package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
)

func (a *service) cluster(r *request) error {
	status, err := a.Whole.Cluster()
	if err != nil {
		return err
	}
	return answer(r, status)
}

func (a *service) drain(r *request) error {
	force := r.flag("force")
	if r.err != nil {
		return r.err
	}
	done, err := a.Whole.Drain(r.Context(), force)
	if done.Node != "" {
		a.audit(r.Request, "drain", slog.String("node", done.Node), slog.Int("disconnected", done.Disconnected), slog.String("ready", strings.Join(done.Ready, ",")))
	}
	switch {
	case errors.Is(err, clustered.ErrLastReady):
		return fmt.Errorf("the node %s has not been drained: %w; force drains it all the same", a.Whole.Name(), err)
	case err != nil:
		return err
	case len(done.Ready) == 0:
		warn(r.w, clustered.ErrLastReady.Error())
	}
	return answer(r, done)
}

func (a *service) removeNode(r *request) error {
	name := r.PathValue("name")
	if err := a.Whole.Remove(r.Context(), name); err != nil {
		return err
	}
	return logAndAnswer(a, r, "remove node", api.RemovedNode{Name: name}, slog.String("node", name))
}
