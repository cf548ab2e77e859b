package hangup_test

import (
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/hangup"
)

// A shard uses these when a drain or a ban comes between a client's handshake and its session.
func TestALateRefusalHasTheCodeOfAnEarlyOne(t *testing.T) {
	for cause, want := range map[hangup.Cause]codec.Reason{
		hangup.Drained: codec.ServerUnavailable, hangup.NoMajority: codec.ServerUnavailable, hangup.Banned: codec.Banned,
	} {
		if got := cause.ConnackCode(); got != want {
			t.Errorf("%v is refused with %v, and should be with %v", cause, got, want)
		}
	}
}
