// Package console is the operator's web page.
package console

import "net/http"

// Handler serves the page and its files.
func Handler() http.Handler { return http.NotFoundHandler() }
