// Package api has the JSON types of Weir's admin API, for the broker that serves it and
// for its clients, such as weir ctl. docs/reference/api.md describes the routes, and a broker serves
// their OpenAPI description at /api/v1/openapi.json.
//
// Each route's type says which route it belongs to. The JSON names are part of the API. A
// later broker may add fields and values, so a client should pass over those that it does
// not know. Values are copies that belong to whoever receives them, and this package
// imports nothing else of the broker.
//
// Client ids, user names, topics and payloads are chosen by MQTT clients. Escape them
// before they reach a terminal or a page; see [AppendEscaped].
package api

// Prefix starts the path of every route.
const Prefix = "/api/v1"

// Error is the body of every answer whose status is not 200.
type Error struct {
	Cause string `json:"error"`
}
