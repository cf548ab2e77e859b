package admin

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
	"github.com/weirmq/weir/engine/internal/ops/backend"
)

const (
	// jsonGrowth is the most that JSON makes of one byte.
	jsonGrowth = 6
	// batchBytes is the largest body with a list. One message may be larger.
	batchBytes = 8 << 20

	defaultTimeout, longestTimeout = 10 * time.Second, 10 * time.Minute
)

func (a *service) readMessages(r *request) (json.RawMessage, error) {
	return readJSON[json.RawMessage](r, "message", max(batchBytes, int64(a.Operator.MaxPacket())*jsonGrowth+1024))
}

// decodeMessage reads one message, from JSON that is known to be well formed.
func decodeMessage[T api.Publication | api.Request](raw json.RawMessage) (value T, err error) {
	err = decode(json.NewDecoder(bytes.NewReader(raw)), &value)
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		err = fmt.Errorf("base64 or correlation_base64: %w", err)
	}
	if err != nil {
		return value, fmt.Errorf("it is not a message in JSON: %w", err)
	}
	return value, nil
}

func expiryOf(p *api.Publication, absent time.Duration) (time.Duration, error) {
	expiry, ok := parseDuration(string(p.Expiry))
	switch {
	case p.Expiry == "":
		return absent, nil
	case p.Expiry == "0s":
		return 0, nil
	case !ok:
		return 0, fmt.Errorf("expiry: %.40q %s, nor 0 for never", p.Expiry, notADuration)
	}
	return expiry, nil
}

func (a *service) compose(raw json.RawMessage) (*message.Message, error) {
	p, err := decodeMessage[api.Publication](raw)
	if err != nil {
		return nil, err
	}
	expiry, err := expiryOf(&p, 0)
	if err != nil {
		return nil, err
	}
	return backend.Compose(&p, expiry, a.Operator.Hub)
}

func (a *service) publish(r *request) error {
	raw, err := a.readMessages(r)
	if err != nil {
		return err
	}
	if raw[0] == '[' {
		return a.publishBatch(r, raw)
	}
	m, err := a.compose(raw)
	if err != nil {
		return badRequest("%w", err)
	}
	retain := m.Retain
	accepted, err := backend.Publish(a.Operator.Hub, m)
	if err != nil {
		return err
	}
	p := accepted[0]
	return logAndAnswer(a, r, "publish", p, slog.String("topic", p.Topic), slog.Int("bytes", p.Bytes), slog.Bool("retain", retain))
}

func (a *service) composeBatch(list json.RawMessage) (messages []*message.Message, err error) {
	if len(list) > batchBytes {
		return nil, badRequest("the list has %d bytes, and may have %d", len(list), batchBytes)
	}
	decoder := json.NewDecoder(bytes.NewReader(list))
	_, _ = decoder.Token() // the bracket; the list is well formed
	for decoder.More() {
		if len(messages) == api.MaxBatch {
			return nil, badRequest("the list has more than %d messages", api.MaxBatch)
		}
		var raw json.RawMessage
		_ = decoder.Decode(&raw)
		m, err := a.compose(raw)
		if err != nil {
			return nil, badRequest("[%d]: %w; nothing was published", len(messages), err)
		}
		messages = append(messages, m)
	}
	return messages, nil
}

func (a *service) publishBatch(r *request, list json.RawMessage) error {
	messages, err := a.composeBatch(list)
	if err != nil {
		return err
	}
	accepted, err := backend.Publish(a.Operator.Hub, messages...)
	if _, refused := errors.AsType[*codec.Error](err); err != nil && !refused {
		return err
	}
	batch := api.PublishedBatch{Accepted: len(accepted), Messages: accepted}
	if len(accepted) > 0 {
		size := 0
		for _, p := range accepted {
			size += p.Bytes
		}
		a.audit(r.Request, "publish", slog.Int("messages", len(accepted)), slog.String("first_topic", accepted[0].Topic), slog.Int("bytes", size))
	}
	if err == nil {
		return answer(r, batch)
	}
	batch.Cause = fmt.Sprintf("[%d]: %v; the first %d of %d messages were published, and no other", len(accepted), err, len(accepted), len(messages))
	allowWritesFor(r.w, writeTimeout)
	respond(r.w, statusOf(err), batch)
	return nil
}

func (a *service) composeRequest(raw json.RawMessage) (*backend.Request, error) {
	body, err := decodeMessage[api.Request](raw)
	if err != nil {
		return nil, err
	}
	timeout, ok := parseDuration(cmp.Or(string(body.Timeout), defaultTimeout.String()))
	if !ok || timeout > longestTimeout {
		return nil, fmt.Errorf("timeout: %.40q is not a time above 0 and up to %v, such as 5s", body.Timeout, longestTimeout)
	}
	expiry, err := expiryOf(&body.Publication, timeout)
	if err != nil {
		return nil, err
	}
	return backend.NewRequest(body, expiry, timeout, a.Operator.Hub)
}

func (a *service) request(r *request) error {
	raw, err := a.readMessages(r)
	if err != nil {
		return err
	}
	asked, err := a.composeRequest(raw)
	if err != nil {
		return badRequest("%w", err)
	}
	if callerOf(r.Request).Role < admintoken.Operate && !asked.Confine() {
		return a.permit(r.Request, "a request with a response topic and correlation data of its own", admintoken.Operate)
	}
	conn, counts := connectionOf(r.Request), &a.metrics.Requests
	if !conn.reserveWait() {
		counts.Refused.Add(1)
		r.w.Header().Set("Retry-After", "1")
		return statusError{http.StatusTooManyRequests, fmt.Errorf("%d requests wait for their replies already, and this one was not published; try again", conn.owner.maxWaiting)}
	}
	counts.Waiting.Add(1)
	reply, err := asked.Do(r.Context(), a.Operator.Hub, func(p api.Published) {
		a.audit(r.Request, "request", slog.String("topic", p.Topic), slog.Int("bytes", p.Bytes))
		conn.standAside()
	})
	if !conn.endWait() {
		r.w.Header().Set("Connection", "close")
	}
	counts.Waiting.Add(-1)
	switch {
	case errors.Is(err, backend.ErrNoReply):
		counts.TimedOut.Add(1)
		return statusError{http.StatusGatewayTimeout, err}
	case err != nil:
		return err
	}
	counts.Answered.Add(1)
	return answer(r, reply)
}
