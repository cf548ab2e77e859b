package webhook

// One request, and what its answer means. The headers and the signature are those of Standard Webhooks 1.0.

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	// maxRetryAfter keeps a slip of the endpoint's from stopping a webhook for days.
	maxRetryAfter = time.Hour
	// maxAnswer is how much of an answer is read, and keptAnswer how much of a refusal is kept.
	maxAnswer  = 64 << 10
	keptAnswer = 400
	// leastRedacted is the length below which a text is no secret, and would be found in any other.
	leastRedacted = 4
)

// An endpoint is the Settings in force, and the connection that they have made.
type endpoint struct {
	*Settings
	transport *http.Transport
}

func newEndpoint(s *Settings) *endpoint {
	return &endpoint{s, &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls.Clone(), DisableCompression: true, MaxResponseHeaderBytes: maxAnswer,
		// A connection goes on being made when its request has ended.
		DialContext: (&net.Dialer{Timeout: s.Timeout}).DialContext, TLSHandshakeTimeout: s.Timeout,
		IdleConnTimeout: 90 * time.Second, WriteBufferSize: 64 << 10,
	}}
}

type verdict int

const (
	accepted verdict = iota
	// refused says that the endpoint blames what the batch holds.
	refused
	failed
)

type answer struct {
	verdict verdict
	// status is 0 if none came.
	status int
	// kind is one of a few words for metrics, and cause a sentence. Neither has anything of the body,
	// which may repeat a payload.
	kind, cause string
	// text is the start of a refusal's body.
	text       string
	retryAfter time.Duration
	took       time.Duration
}

// post sends a body, which the transport may still be reading afterwards. It follows no redirect.
func (e *endpoint) post(ctx context.Context, id string, body []byte) answer {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	start := time.Now()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return e.failure(ctx, err)
	}
	timestamp := strconv.FormatInt(start.Unix(), 10)
	request.Header, request.Host = e.header.Clone(), cmp.Or(e.header.Get("Host"), request.Host)
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	if len(e.keys) > 0 {
		request.Header.Set("Webhook-Signature", sign(e.keys, id, timestamp, body))
	}
	if _, given := request.Header["Idempotency-Key"]; !given {
		request.Header["Idempotency-Key"] = nil // is not sent, and has the transport replace a connection that went stale
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return e.failure(ctx, err)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // the status is the answer
	_ = response.Body.Close()
	a := judge(response, time.Now())
	a.took = time.Since(start)
	if a.verdict == refused {
		a.text = e.redact(string(text))
	}
	return a
}

func sign(keys [][]byte, id, timestamp string, body []byte) string {
	signatures := make([]string, len(keys))
	for i, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " ")
}

func judge(response *http.Response, now time.Time) answer {
	status := response.StatusCode
	if status/100 == 2 {
		return answer{verdict: accepted, status: status}
	}
	a := answer{
		verdict: failed, status: status, kind: "http_" + strconv.Itoa(status), retryAfter: retryAfter(response.Header, now),
		cause: strings.TrimSpace(fmt.Sprintf("the endpoint answered %d %s", status, http.StatusText(status))),
	}
	switch status {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		if response.Header.Get("Retry-After") == "" { // which says that it is not for good
			a.verdict = refused
		}
	}
	if status/100 == 3 {
		a.cause += ", and redirects are not followed"
	}
	return a
}

// retryAfter returns 0 for a header that is absent or bad. A date counts from the answer's own, since the
// endpoint's clock need not be ours.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	at, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	return min(max(0, at.Sub(now)), maxRetryAfter)
}

func (e *endpoint) failure(ctx context.Context, err error) answer {
	a := answer{verdict: failed, kind: "connection", cause: e.redact(err.Error())}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		a.kind = "dns"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		a.kind = "certificate"
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		a.kind, a.cause = "timeout", fmt.Sprintf("the endpoint did not answer within %v", e.Timeout)
	}
	return a
}

// redact makes a short, printable line of a text that the endpoint may have written, without the secrets
// that it may have repeated.
func (s *Settings) redact(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "...")
	}
	text = strings.ToValidUTF8(text[:min(len(text), keptAnswer)], " ")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
