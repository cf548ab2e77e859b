package admin

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
)

// A request reads its query parameters, and remembers the first that is wrong.
type request struct {
	*http.Request
	service *service
	w       http.ResponseWriter
	query   url.Values
	err     error
	// stale says that this node has no majority, and answers from its own copy.
	stale bool
}

// newRequest refuses a parameter that it does not know, and in a change one that is
// empty: a mistyped dry_run, or a script's unset variable, must not delete anything.
func (a *service) newRequest(w http.ResponseWriter, r *http.Request, known []string) (*request, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("the query is malformed: %w", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) {
			return nil, badRequest("%q is not a parameter of this request, which takes: %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(values) > 1 {
			return nil, badRequest("%s is given more than once", name)
		}
		if !utf8.ValidString(values[0]) {
			return nil, badRequest("%s: %q is not UTF-8", name, values[0])
		}
		if values[0] == "" && r.Method != http.MethodGet {
			return nil, badRequest("%s is empty", name)
		}
	}
	return &request{Request: r, service: a, w: w, query: query}, nil
}

// whyEnded explains a context that has ended. A client that has left reads no answer.
func (r *request) whyEnded() error {
	if callerOf(r.Request).Revoked() {
		return admintoken.ErrRevoked
	}
	return log.ErrStopped
}

// allowWritesFor sets the deadline of the next writes.
func allowWritesFor(w http.ResponseWriter, d time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(d)) // if it fails, so do they
}

func (r *request) wrong(name, cause string) {
	r.err = cmp.Or(r.err, badRequest("%s: %q %s", name, r.query.Get(name), cause))
}

func (r *request) require(name string) {
	if r.query.Get(name) == "" {
		r.err = cmp.Or(r.err, badRequest("%s is needed", name))
	}
}

func (r *request) clientID() string { return cmp.Or(r.query.Get("id"), r.PathValue("client_id")) }

func (r *request) number(name string, absent, least, most int) int {
	if !r.query.Has(name) {
		return absent
	}
	n, err := strconv.Atoi(r.query.Get(name))
	if err != nil || n < least || n > most {
		r.wrong(name, "is not a number from "+strconv.Itoa(least)+" to "+strconv.Itoa(most))
	}
	return n
}

// choice returns the first of choices if the parameter is absent.
func (r *request) choice(name string, choices ...string) string {
	if !r.query.Has(name) {
		return choices[0]
	}
	if !slices.Contains(choices, r.query.Get(name)) {
		r.wrong(name, "is not one of "+strings.Join(choices, ", "))
	}
	return r.query.Get(name)
}

func (r *request) flag(name string) bool { return r.choice(name, "false", "true") == "true" }

func (r *request) duration(name string, absent time.Duration) time.Duration {
	if !r.query.Has(name) {
		return absent
	}
	d, ok := parseDuration(r.query.Get(name))
	if !ok {
		r.wrong(name, notADuration)
	}
	return d
}

const notADuration = "is not a time above 0, such as 90s, 12h or 30d"

// parseDuration reads one of Go's, with d for days before it.
func parseDuration(text string) (_ time.Duration, ok bool) {
	var days uint64
	var daysErr error
	if before, after, ok := strings.Cut(text, "d"); ok {
		days, daysErr = strconv.ParseUint(before, 10, 15)
		text = cmp.Or(after, "0s")
	}
	d, err := time.ParseDuration(text)
	total := d + time.Duration(days)*24*time.Hour
	return total, daysErr == nil && err == nil && d >= 0 && d <= math.MaxInt64/2 && total >= time.Millisecond
}

func (r *request) topic(name string) string { return r.checked(name, codec.CheckTopic) }

func (r *request) filter(name string) string { return r.checked(name, codec.CheckFilter) }

func (r *request) checked(name string, check func([]byte) error) string {
	text := r.query.Get(name)
	if err := check([]byte(text)); text != "" && err != nil {
		r.wrong(name, "is not valid: "+err.Error())
	}
	return text
}
