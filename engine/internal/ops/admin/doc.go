// Package admin serves a broker's metrics, health, API and console over HTTP.
//
// It turns requests into calls on the operator, the log and the bridges, and their results
// into the JSON types of package api. It owns no session or message: a handler runs on its
// connection's goroutine, and sees only copies of what the shards hold.
//
// Invariants:
//   - The API and the profiles need a token with the route's role (guard.go). Metrics, health
//     and the console's files do not, and are served during recovery too.
//   - A payload is shown only to the role operate and above, and that is logged (audit.go).
//   - In a cluster a route's place says which node serves it (place.go). That one checks the role and logs.
//   - A change is durable, and logged, before it is answered.
//   - Connections, traces and backups are bounded, and a client that stalls cannot keep
//     others out (connections.go).
//   - Once [Server.Detach] has returned, no request to the API uses the broker.
//   - openapi.json describes the routes in api.go, and a test holds the two together.
package admin
