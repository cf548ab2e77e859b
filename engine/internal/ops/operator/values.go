package operator

import (
	"context"
	"math"

	"github.com/weirmq/weir/engine/internal/base/message"
)

// deleteStep is how many retained values one turn deletes.
const deleteStep = 1024

// DeleteAllRetained deletes the values that match a filter as DeleteRetained does, or with dryRun only
// finds them. It goes a slice at a time, each durable before the next, and visits the values that
// are gone. Those stay deleted if it fails or ctx ends.
func (o *Operator) DeleteAllRetained(ctx context.Context, filter string, dryRun bool, visit func(topic string, bytes int64)) error {
	topics, sizes := make([]string, 0, deleteStep), make([]int64, 0, deleteStep)
	for after := ""; ctx.Err() == nil; after = topics[deleteStep-1] {
		topics, sizes = topics[:0], sizes[:0]
		o.Values.Scan(filter, after, math.MaxUint64, o.Settings.Load().Clock.Now(), func(topic string, _ *message.Message, value message.Value) bool {
			topics, sizes = append(topics, topic), append(sizes, int64(value.Size))
			return len(topics) < deleteStep
		})
		var err error
		deleted := len(topics)
		if !dryRun {
			deleted, err = o.DeleteValues(topics)
		}
		for i, topic := range topics[:deleted] {
			visit(topic, sizes[i])
		}
		if err != nil || deleted < deleteStep {
			return err
		}
	}
	return ctx.Err()
}
