package metrics

import (
	"time"

	"github.com/weirmq/weir/engine/internal/access/certs"
)

func (p page) expiries(all []certs.Expiry) {
	var expiring int64
	p.family("weir_tls_expiry_timestamp_seconds", "gauge", "When a certificate or a revocation list that is in use expires.")
	for _, e := range all {
		p.sample("weir_tls_expiry_timestamp_seconds", uint64(max(0, e.At.Unix())), "kind", e.Kind, "file", e.File, "subject", e.Subject)
		expiring += oneIf(time.Until(e.At) < e.Notice)
	}
	p.gauge("weir_tls_expiring", "Certificates and revocation lists that expire soon, or have expired.", expiring)
}
