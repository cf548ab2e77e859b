package clustered

// A call between nodes is a POST with a question in JSON, answered by frames in JSON. The work may rightly take
// minutes, and the network may lose the peer without a word, so no time limit fits. Instead the peer writes a
// newline each beat while it works, and the caller gives up on one that has written nothing for several.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/durable/log"
)

const (
	callPath = member.BrokerPath + "ops/"
	// writeStep is how much of an answer gets one deadline.
	writeStep = 256 << 10
)

// A frame is an answer, or the error that ends them.
type frame[A any] struct {
	Answer  A      `json:"answer"`
	Error   string `json:"error,omitempty"`
	Passing bool   `json:"passing,omitempty"`
}

// A call is a question with one answer, which each node gives for itself.
type call[Q, A any] struct {
	broker *Broker
	name   string
	own    func(context.Context, Q) (A, error)
}

func newCall[Q, A any](b *Broker, name string, own func(context.Context, Q) (A, error)) call[Q, A] {
	if b.own.Node != nil {
		handle(b, name, func(ctx context.Context, q Q, send func(A)) error {
			answer, err := own(ctx, q)
			if err == nil {
				send(answer)
			}
			return err
		})
	}
	return call[Q, A]{b, name, own}
}

// ask puts the question to a peer.
func (c call[Q, A]) ask(ctx context.Context, peer string, q Q) (answer A, err error) {
	err = listen(ctx, c.broker, peer, c.name, q, func(got A) bool {
		answer = got
		return false
	})
	return answer, err
}

// handle has f answer the peers' calls of a name, once this node has caught up.
func handle[Q, A any](b *Broker, name string, f func(ctx context.Context, q Q, send func(A)) error) {
	b.own.Node.Mux.HandleFunc("POST "+callPath+name, func(w http.ResponseWriter, r *http.Request) {
		var q Q
		question, err := io.ReadAll(r.Body)
		if err != nil || json.Unmarshal(question, &q) != nil {
			http.Error(w, "the question cannot be read", http.StatusBadRequest)
			return
		}
		b.serving.RLock()
		defer b.serving.RUnlock()
		if b.life.Err() != nil {
			http.Error(w, log.ErrStopped.Error(), http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(b.life, cancel)()
		out := &answerWriter{w: w, patience: b.own.Node.Timing.Unready, failed: cancel}
		defer out.keepAlive(b.own.Node.Timing.Beat)()
		send := func(f frame[A]) {
			line, _ := json.Marshal(f) // numbers, times and text
			out.write(append(line, '\n'))
		}
		if err := b.CatchUp(ctx); err != nil {
			send(frame[A]{Error: err.Error(), Passing: true})
			return
		}
		err = f(ctx, q, func(answer A) { send(frame[A]{Answer: answer}) })
		if errors.Is(err, context.Canceled) { // or the caller has left
			err = log.ErrStopped
		}
		if err != nil {
			send(frame[A]{Error: err.Error(), Passing: IsPassing(err)})
		}
	})
}

// An answerWriter is safe for concurrent use.
type answerWriter struct {
	mu       sync.Mutex
	w        http.ResponseWriter
	patience time.Duration
	failed   func()
}

func (a *answerWriter) write(data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	control := http.NewResponseController(a.w)
	for step := range slices.Chunk(data, writeStep) {
		_ = control.SetWriteDeadline(time.Now().Add(a.patience)) // if it fails, so does the write
		if _, err := a.w.Write(step); err != nil || control.Flush() != nil {
			a.failed()
			return
		}
	}
	_ = control.SetWriteDeadline(time.Time{}) // the connection is used again
}

// keepAlive shows the caller that the work goes on, until stop is called.
func (a *answerWriter) keepAlive(interval time.Duration) (stop func()) {
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				a.write([]byte{'\n'})
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}

var errSilent = errors.New("it has fallen silent")

// listen makes a call, and visits its answers until visit returns false. Whatever goes wrong at the peer, or on
// the way, is an UnavailableError that names it.
func listen[Q, A any](caller context.Context, b *Broker, peer, name string, q Q, visit func(A) bool) error {
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	defer context.AfterFunc(b.life, func() { cancel(log.ErrStopped) })()
	patience := b.own.Node.Timing.Unready
	watchdog := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer watchdog.Stop()
	lost := func(err error) error {
		if caller.Err() != nil {
			return caller.Err()
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return unavailable("the node %s did not answer: %v", peer, err)
	}

	question, _ := json.Marshal(q) // numbers and text
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+peer+callPath+name, bytes.NewReader(question))
	if err != nil {
		return lost(err)
	}
	response, err := b.own.Node.Member.Peers().RoundTrip(request)
	if err != nil {
		return lost(err)
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusServiceUnavailable:
		return notYet("the node %s is starting or stopping", peer)
	default:
		return unavailable("the node %s answered with the status %d; it may run another version", peer, response.StatusCode)
	}
	for frames := json.NewDecoder(watchedReader{response.Body, func() { watchdog.Reset(patience) }}); ; {
		var f frame[A]
		switch err := frames.Decode(&f); {
		case err != nil:
			return lost(err)
		case f.Error != "":
			return UnavailableError{cause: "the node " + peer + " answered: " + f.Error, passing: f.Passing}
		case !visit(f.Answer):
			_, _ = io.Copy(io.Discard, response.Body) // so that the connection is kept
			return nil
		}
	}
}

// A watchedReader calls moved after each read.
type watchedReader struct {
	io.Reader
	moved func()
}

func (r watchedReader) Read(p []byte) (int, error) {
	defer r.moved()
	return r.Reader.Read(p)
}
