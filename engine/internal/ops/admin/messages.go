package admin

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"strconv"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/preview"
	"github.com/weirmq/weir/engine/internal/ops/operator"
)

func (a *service) retainedValues(r *request) error {
	filter, limit := r.filter("filter"), r.number("limit", defaultPage, 1, api.MaxRetainedPage)
	if r.err != nil {
		return r.err
	}
	values, err := a.Operator.Retained(filter, r.query.Get("after"), limit+1, preview.Bytes)
	if err != nil {
		return err
	}
	if len(values) > limit {
		return answer(r, api.RetainedPage{Values: values[:limit], NextAfter: values[limit-1].Topic})
	}
	return answer(r, api.RetainedPage{Values: values})
}

// wholeValue returns the retained value that a request names.
func (a *service) wholeValue(r *request) (*api.Retained, error) {
	r.require("topic")
	topic := r.topic("topic")
	if r.err != nil {
		return nil, r.err
	}
	values, err := a.Operator.Retained(topic, "", 1, codec.MaxPacketSize)
	if err != nil || len(values) == 0 {
		return nil, fmt.Errorf("%q: %w", topic, cmp.Or(err, operator.ErrNoValue))
	}
	return &values[0], nil
}

func (a *service) retainedValue(r *request) error {
	most := r.number("payload_bytes", codec.MaxPacketSize, 1, codec.MaxPacketSize)
	value, err := a.wholeValue(r)
	if err != nil {
		return err
	}
	if value.Payload.Bytes > most {
		value.Payload = preview.Payload(value.Payload.Content(), most)
	}
	return answer(r, value)
}

// retainedPayload does not pass on the publisher's content type, so that no browser
// takes a client's bytes for a page of this origin.
func (a *service) retainedPayload(r *request) error {
	value, err := a.wholeValue(r)
	if err != nil {
		return err
	}
	a.auditRead(r)
	content := value.Payload.Content()
	setContentType(r.w, "application/octet-stream")
	r.w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	// In pieces, each with its own deadline. A client that has left needs no answer.
	_, _ = io.CopyN(patientWriter{r}, bytes.NewReader(content), int64(len(content)))
	return nil
}

func (a *service) deleteRetained(r *request) error {
	r.require("topic")
	topic := r.topic("topic")
	if r.err != nil {
		return r.err
	}
	if err := a.Operator.DeleteRetained(topic); err != nil {
		return fmt.Errorf("%q: %w", topic, err)
	}
	return logAndAnswer(a, r, "delete retained", api.DeletedValue{Topic: topic}, slog.String("topic", topic))
}
