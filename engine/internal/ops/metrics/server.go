package metrics

import "sync/atomic"

// Server is what the HTTP server counts, and what its logger does.
type Server struct {
	WrongTokens, Forbidden uint64
	DroppedLines           uint64
}

// Requests counts the calls of POST /request.
type Requests struct {
	Waiting                     atomic.Int64
	Answered, TimedOut, Refused atomic.Uint64
}

func (p page) server(s Server, requests *Requests) {
	p.counter("weir_admin_wrong_tokens_total", "Requests to the admin API that were refused for a wrong token.", s.WrongTokens)
	p.counter("weir_admin_forbidden_total", "Requests to the admin API that were beyond their token's role.", s.Forbidden)
	p.requests(requests)
	p.counter("weir_log_lines_dropped_total", "Log lines dropped because the log was not read fast enough.", s.DroppedLines)
}

func (p page) requests(c *Requests) {
	p.gauge("weir_requests_waiting", "Requests of the API that wait for a device's reply.", c.Waiting.Load())
	p.family("weir_requests_total", "counter", "Requests of the API for a device's reply, by how they ended.")
	p.sample("weir_requests_total", c.Answered.Load(), "result", "answered")
	p.sample("weir_requests_total", c.TimedOut.Load(), "result", "timed_out")
	p.sample("weir_requests_total", c.Refused.Load(), "result", "too_many")
}
