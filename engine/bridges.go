package engine

import (
	"cmp"
	"math"
	"os"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/bridge"
	"github.com/weirmq/weir/engine/internal/transport"
)

// bridgeSettings fills in the defaults of bridges that have been checked.
func (c *Config) bridgeSettings() (all []bridge.Settings) {
	host, _ := os.Hostname() // Linux always has one
	for _, b := range c.Bridges {
		s := bridge.Settings{
			Name: b.Name, Version: codec.V5, ClientID: cmp.Or(b.ClientID, host+"."+b.Name), User: b.User, Password: b.Password,
			CleanStart: b.CleanStart, KeepAlive: cmp.Or(b.KeepAlive, time.Minute), MaxBackoff: cmp.Or(b.MaxBackoff, max(time.Minute, b.MinBackoff)),
		}
		s.MinBackoff = cmp.Or(b.MinBackoff, min(time.Second, s.MaxBackoff))
		if b.Protocol == "3.1.1" {
			s.Version = codec.V311
		}
		if !b.CleanStart {
			s.SessionExpiry = cmp.Or(uint32(b.SessionExpiry/time.Second), math.MaxUint32)
		}
		for _, text := range b.Addresses {
			address, _ := transport.ParseAddress(text)
			s.Addresses = append(s.Addresses, bridge.Address{Place: address.Place, TLS: address.TLS})
		}
		for _, f := range b.Forward {
			s.Rules = append(s.Rules, bridge.Rule{
				Filter: f.Filter, LocalPrefix: f.LocalPrefix, RemotePrefix: f.RemotePrefix,
				In: f.Direction == "in" || f.Direction == "both", Out: f.Direction != "in", QoS: byte(*cmp.Or(f.QoS, new(1))),
			})
		}
		all = append(all, s)
	}
	return all
}
