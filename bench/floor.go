//go:build linux

package bench

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/weirmq/weir/bench/internal/floor"
)

// Floor runs the relay that Compare knows as floor, on a loopback HOST:PORT, until ctx ends.
// It only moves the bytes, and so shows the least that a workload can cost.
func Floor(ctx context.Context, address string) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return usageError{fmt.Errorf("the relay's address must be like 127.0.0.1:1883: %w", err)}
	}
	return floor.Serve(ctx, parsed)
}
