package engine

import (
	"context"
	"net"
)

// dialLocal opens an MQTT connection from within the process. Whatever its CONNECT
// says, it is auth.LocalUser's: no authentication, access rule, rate, stall time-out
// or ceiling on expiry applies, and no other client can have its session.
func (b *Broker) dialLocal(ctx context.Context) (net.Conn, error) { return b.server.Dial(ctx) }
