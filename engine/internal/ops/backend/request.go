package backend

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/preview"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/replies"
)

// leastSecret is the shortest ending that a caller may give a private response topic.
const leastSecret = 16

// ErrNoReply reports a request whose time is up.
var ErrNoReply = errors.New("no reply came")

// A Request is a message that has yet to be published and answered. It is for one goroutine.
type Request struct {
	message *message.Message
	wait    replies.Wait
	timeout time.Duration
	// guessable says that the caller chose the correlation data.
	guessable bool
}

// NewRequest is Compose for a request. It makes up the response topic and the correlation
// data that the caller has left out.
func NewRequest(r api.Request, expiry, timeout time.Duration, hub *shard.Hub) (*Request, error) {
	p := &r.Publication
	if p.ResponseTopic == "" {
		p.ResponseTopic = replies.Prefix + rand.Text()
	}
	guessable := p.Correlation != "" || len(p.CorrelationBase64) > 0
	if !guessable {
		p.Correlation = rand.Text()
	}
	if secret, private := strings.CutPrefix(p.ResponseTopic, replies.Prefix); private && len(secret) < leastSecret {
		return nil, fmt.Errorf("response_topic: whoever knows a topic under %s may publish to it, so it needs at least %d random characters more", replies.Prefix, leastSecret)
	}
	if p.ResponseTopic == p.Topic {
		return nil, errors.New("response_topic: it is the request's own topic, so the request would answer itself")
	}
	if err := checkTopic("response_topic", p.ResponseTopic, hub.Settings.Load()); err != nil {
		return nil, err
	}
	m, err := Compose(p, expiry, hub)
	if err != nil {
		return nil, err
	}
	return &Request{message: m, timeout: timeout, guessable: guessable, wait: replies.Wait{
		Topic: p.Topic, ResponseTopic: p.ResponseTopic, Correlation: either(p.Correlation, p.CorrelationBase64),
		Responder: r.Responder, Reply: make(chan replies.Reply, 1),
	}}, nil
}

// Confine is for a caller who may not read others' messages. On an ordinary topic, only one with the
// correlation data that was made up for this request is then its reply. It reports false if there is none such.
func (r *Request) Confine() bool {
	r.wait.MustCorrelate = !replies.IsPrivate([]byte(r.wait.ResponseTopic))
	return !r.wait.MustCorrelate || !r.guessable
}

// Do publishes the request, calls published once that is durable, and waits for the reply.
func (r *Request) Do(ctx context.Context, hub *shard.Hub, published func(api.Published)) (api.Reply, error) {
	timeUp := time.After(r.timeout)
	defer hub.StopWaiting(&r.wait)
	// Added on the loop, so that requests wait in the order in which they are published.
	accepted, err := publish(hub, []*message.Message{r.message}, func(s *shard.Shard, m *message.Message) dispatch.Outcome {
		return s.Ask(m, &r.wait, r.timeout)
	})
	if err != nil {
		return api.Reply{}, err
	}
	r.message = nil // the wait may be long
	published(accepted[0])
	select {
	case reply := <-r.wait.Reply:
		return describe(reply), nil
	case <-ctx.Done():
		return api.Reply{}, ctx.Err()
	case <-timeUp:
	}
	hub.StopWaiting(&r.wait)
	if len(r.wait.Reply) > 0 { // its publisher has been told that it was taken
		return describe(<-r.wait.Reply), nil
	}
	err = fmt.Errorf("%w within %v", ErrNoReply, r.timeout)
	if !accepted[0].Matched {
		err = fmt.Errorf("%w: no subscription matched the request's topic", err)
	}
	if r.wait.MustCorrelate {
		err = fmt.Errorf("%w; on this response topic, a reply without the correlation data counts only for the role operate", err)
	}
	return api.Reply{}, err
}

func describe(r replies.Reply) api.Reply {
	var body api.Retained
	preview.SetBody(&body, r.Properties(), r.Payload(), math.MaxInt)
	return api.Reply{
		Topic: string(r.Topic()), ClientID: r.ClientID, User: r.User,
		Text: body.Payload.Text, Base64: body.Payload.Base64, Bytes: body.Payload.Bytes,
		ContentType: body.ContentType, UserProperties: body.UserProperties,
	}
}
