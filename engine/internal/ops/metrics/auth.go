package metrics

import (
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/bans"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
)

func (p page) attempts(counts *attempts.Counts) {
	p.family("weir_auth_attempts_total", "counter", "Attempts to authenticate at CONNECT, by method and result.")
	counts.Each(func(method, result string, n uint64) {
		p.sample("weir_auth_attempts_total", n, "method", method, "result", result)
	})
}

func (p page) remotes(c *auth.RemoteCounts) {
	if c == nil {
		return
	}
	const requests, fetches = "weir_auth_http_requests_total", "weir_auth_jwks_fetches_total"
	p.family(requests, "counter", "Requests to the authentication service, by result.")
	p.sample(requests, c.Allowed.Load(), "result", "allow")
	p.sample(requests, c.Denied.Load(), "result", "deny")
	p.sample(requests, c.Failed.Load(), "result", "failed")
	p.sample(requests, c.Crowded.Load(), "result", "not_sent")
	p.counter("weir_auth_http_cache_hits_total", "Answers of the authentication service that came from the cache.", c.Cached.Load())
	p.family(fetches, "counter", "Fetches of auth.jwt.jwks_url, by result.")
	p.sample(fetches, c.Fetched.Load(), "result", "ok")
	p.sample(fetches, c.FetchFailed.Load(), "result", "failed")
	p.gauge("weir_auth_jwks_keys", "Fetched keys that tokens are checked with.", c.Keys.Load())
	p.gauge("weir_auth_jwks_fetched_timestamp_seconds", "When those keys were last fetched, or 0.", c.FetchedAt.Load())
}

func (p page) bans(list *bans.List) {
	p.family("weir_bans", "gauge", "Bans in force, by what they go by.")
	for _, kind := range []bans.Kind{bans.ByClientID, bans.ByUser, bans.ByAddress} {
		p.sample("weir_bans", uint64(list.Count(kind)), "kind", string(kind))
	}
}
