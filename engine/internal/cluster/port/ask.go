package port

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
)

// maxMessageBytes bounds a question, an answer and the text of a refusal.
const maxMessageBytes = 64 << 10

// Refusal is an answer other than 200.
type Refusal struct {
	Status int
	Text   string
}

func (r *Refusal) Error() string { return r.Text }

// Send returns a peer's answer if that is 200. The error is a *Refusal, or says what kept the request from
// the peer, in words that stay the same as long as the cause does.
func (p *Port) Send(ctx context.Context, method, peer, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+peer+path, body)
	if err != nil {
		return nil, err
	}
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, explain(err)
	}
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes)) // the status says enough
		_ = response.Body.Close()
		return nil, &Refusal{response.StatusCode, strings.TrimSpace(string(text))}
	}
	return response, nil
}

func explain(err error) error {
	const stranger = "what answers there is not the cluster port of a Weir node; check cluster.peers"
	if foreign, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		if foreign.UnverifiedCertificates[0].Issuer.CommonName == authorityName {
			return errors.New("it has another secret; cluster.secret_file must have the same content on all nodes")
		}
		return errors.New(stranger)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errors.New(stranger)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return errors.New("its host name is not known; check cluster.peers")
	} else if ok {
		return errors.New("its host name cannot be looked up now")
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return errors.New("connection refused: it is not running, or its address is mistyped")
	}
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		return errors.New("it does not answer in time")
	}
	if errors.Is(err, io.EOF) {
		return errors.New("it has closed the connection")
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err // without the local port
	}
	return err
}

// Ask sends a question to the handler that Answer has made on a peer. Its errors are those of Send.
func Ask[Reply, Question any](ctx context.Context, p *Port, peer, path string, question Question) (reply Reply, err error) {
	body, err := json.Marshal(question)
	if err != nil {
		return reply, err
	}
	response, err := p.Send(ctx, http.MethodPost, peer, path, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(io.LimitReader(response.Body, maxMessageBytes)); err != nil {
		return reply, explain(err)
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}

// Answer makes a handler for Ask. An error arrives as a *Refusal with its text.
func Answer[Reply, Question any](answer func(context.Context, Question) (Reply, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var question Question
		if err := json.NewDecoder(io.LimitReader(r.Body, maxMessageBytes)).Decode(&question); err != nil {
			http.Error(w, fmt.Sprintf("the question cannot be read: %v", err), http.StatusBadRequest)
			return
		}
		reply, err := answer(r.Context(), question)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // the peer asks again
	})
}
