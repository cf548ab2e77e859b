package auth

import "sync/atomic"

// RemoteCounts counts the dealings with the authentication service and the issuer of keys.
// All the Rules of one broker share it.
type RemoteCounts struct {
	// Allowed, Denied and Failed count requests to the service. Crowded counts those that were
	// not sent for want of a turn, and Cached the logins that needed none.
	Allowed, Denied, Failed, Crowded, Cached atomic.Uint64
	// Fetched and FetchFailed count requests for keys.
	Fetched, FetchFailed atomic.Uint64
	// Keys is how many fetched keys are in use, and FetchedAt the Unix second of their last fetch.
	Keys, FetchedAt atomic.Int64
}
