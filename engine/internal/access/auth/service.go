package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/singleflight"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/remote"
)

const (
	maxServiceAnswer = 64 << 10
	// lastUnixSecond is in the year 5138. A larger number is a time in milliseconds.
	lastUnixSecond = 1e11
)

// ServiceSettings has the fields of engine.HTTPAuthConfig, which converts to it.
type ServiceSettings struct {
	URL         string
	Timeout     time.Duration
	Cache       time.Duration
	MaxRequests int
	CAFile      string
	Headers     map[string]string
}

// Service asks an HTTP service about logins. Only its "deny" refuses the credentials. Whatever
// else goes wrong makes the login unavailable, so that the client tries again.
type Service struct {
	client  *remote.Client
	timeout time.Duration
	// proof stands for the URL.
	proof  digest
	counts *RemoteCounts
	// turns has an element for each request under way.
	turns chan struct{}
	// secret keys the digests of questions, which have passwords in them.
	secret  []byte
	asking  singleflight.Group
	answers answerCache
}

// NewService takes settings that have been checked, and reads their CA file. It begins with an empty
// cache. earlier, unless nil, is the Service that it replaces, whose requests count towards its bound.
func NewService(settings ServiceSettings, earlier *Service, counts *RemoteCounts) (*Service, error) {
	header, err := remote.ParseHeaders(settings.Headers)
	if err != nil {
		return nil, err
	}
	client, err := remote.NewClient(remote.Options{
		URL: settings.URL, CAFile: settings.CAFile, Header: header, MaxAnswer: maxServiceAnswer, MaxConnections: settings.MaxRequests,
	})
	if err != nil {
		return nil, err
	}
	s := &Service{
		client: client, timeout: settings.Timeout, proof: sha256.Sum256([]byte(settings.URL)), counts: counts,
		turns: make(chan struct{}, settings.MaxRequests), secret: []byte(rand.Text()),
		answers: answerCache{life: settings.Cache, maxBytes: maxAnswerMemory},
	}
	if earlier != nil && earlier.proof == s.proof && cap(earlier.turns) == cap(s.turns) {
		s.turns = earlier.turns
	}
	return s, nil
}

// Rest closes the connections that are idle.
func (s *Service) Rest() { s.client.Rest() }

// question is the body of a request.
type question struct {
	ClientID string `json:"client_id"`
	User     string `json:"user"`
	// A password that is not UTF-8 is in BinaryPassword alone: JSON would turn several into the same text.
	Password       string `json:"password"`
	BinaryPassword []byte `json:"password_base64,omitempty"`
	Remote         string `json:"remote"`
	Listener       string `json:"listener"`
	Protocol       string `json:"protocol"`
	Subject        string `json:"certificate_subject,omitempty"`
}

func newQuestion(connect *codec.Connect, peer Peer, listener string) question {
	q := question{ClientID: string(connect.ClientID), User: string(connect.UserName), Remote: "unix", Listener: listener, Protocol: connect.Version.String()}
	if utf8.Valid(connect.Password) {
		q.Password = string(connect.Password)
	} else {
		q.BinaryPassword = connect.Password
	}
	if tcp, ok := peer.Remote.(*net.TCPAddr); ok {
		q.Remote = tcp.String()
	}
	if len(peer.Verified) > 0 {
		q.Subject = subjectOf(peer.Verified[0])
	}
	return q
}

// digestOf covers all of a question but the client's port, which is new each time.
func (s *Service) digestOf(q question) digest {
	if host, _, err := net.SplitHostPort(q.Remote); err == nil {
		q.Remote = host
	}
	mac := hmac.New(sha256.New, s.secret)
	_, _ = fmt.Fprintf(mac, "%q", q) // a hash takes every write
	return digest(mac.Sum(nil))
}

// ServiceDecides reports whether a CONNECT with no certificate's user and no Authentication Method
// is for the service. A token and a user whom the broker knows are not, whether they are right or
// wrong. Nor is a client with no credentials where that is allowed. So they need no service.
func (r *Rules) ServiceDecides(connect *codec.Connect) bool {
	switch {
	case r.Service == nil, r.Tokens.isToken(connect.Password):
		return false
	case len(connect.UserName) > 0:
		return !r.knowsUser(string(connect.UserName))
	}
	return len(connect.Password) > 0 || !r.Anonymous
}

func (r *Rules) knowsUser(user string) bool { return r.logins().Lookup(user) != nil }

func (r *Rules) askService(ctx context.Context, connect *codec.Connect, peer Peer) (*Identity, error) {
	shared, err := r.Service.identify(ctx, newQuestion(connect, peer, r.Name))
	switch {
	case err != nil:
		return nil, err
	case shared.User == "" && !r.Anonymous:
		return nil, notAuthorized("", "anonymous clients are not allowed, and the authentication service has named no user")
	}
	return new(*shared), nil
}

// identify returns an identity that other logins may have too. Equal questions share the first one's
// request, so ctx must be one that ends for all of them at once.
func (s *Service) identify(ctx context.Context, q question) (*Identity, error) {
	key := s.digestOf(q)
	result, err, _ := s.asking.Do(string(key[:]), func() (any, error) {
		if id := s.answers.get(key, time.Now()); id != nil {
			s.counts.Cached.Add(1)
			return id, nil
		}
		id, err := s.ask(ctx, q)
		if id != nil {
			s.answers.put(key, id, time.Now())
		}
		return id, err
	})
	id, _ := result.(*Identity)
	switch {
	case err != nil:
		return nil, unavailable(q.User, "auth.http.url: "+err.Error())
	case id == nil:
		return nil, badCredentials(q.User, "the authentication service has denied the client")
	}
	return id, nil
}

// ask returns neither an identity nor an error for a denial.
func (s *Service) ask(ctx context.Context, q question) (id *Identity, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	// Under overload, requests that had waited for nearly all their time would all be sent, and all be too late.
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-time.After(s.timeout / 2):
		s.counts.Crowded.Add(1)
		return nil, errors.New("auth.http.max_requests were under way for half of auth.http.timeout")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	body, _ := json.Marshal(q) // it has only texts and bytes
	body, err = s.client.Post(ctx, body)
	if err == nil {
		id, err = s.parseAnswer(body, q.User)
	}
	switch {
	case err != nil:
		s.counts.Failed.Add(1)
	case id == nil:
		s.counts.Denied.Add(1)
	default:
		s.counts.Allowed.Add(1)
	}
	return id, err
}

// parseAnswer returns as ask does. It does not quote a body that it cannot read, which may repeat the password.
func (s *Service) parseAnswer(body []byte, claimed string) (id *Identity, err error) {
	var answer struct {
		Result                      string
		User, Roles, Rules, Expires json.RawMessage
	}
	var user string
	switch {
	case json.Unmarshal(body, &answer) != nil, answer.Result != "allow" && answer.Result != "deny":
		return nil, errors.New(`the answer is not a JSON object whose result is "allow" or "deny"`)
	case answer.Result == "deny":
		return nil, nil
	case !isAbsent(answer.User) && (json.Unmarshal(answer.User, &user) != nil || user != "" && checkUser(user) != nil):
		return nil, errors.New("the answer's user is not a name that a client may have")
	}
	id = &Identity{User: cmp.Or(user, claimed), method: byService, proof: s.proof}
	id.Expires, err = parseExpiry(answer.Expires)
	if err == nil && (!isAbsent(answer.Roles) || !isAbsent(answer.Rules)) {
		id.Rights, err = parseRights("roles", answer.Roles, "rules", answer.Rules)
	}
	if err != nil {
		return nil, fmt.Errorf("the answer's %w", err)
	}
	return id, nil
}

// parseExpiry returns a Unix millisecond in the future, or 0 for never.
func parseExpiry(encoded json.RawMessage) (int64, error) {
	var seconds float64
	var at time.Time
	switch {
	case isAbsent(encoded), string(encoded) == "0":
		return 0, nil
	case json.Unmarshal(encoded, &seconds) == nil && seconds < lastUnixSecond:
		at = time.UnixMilli(int64(max(0, seconds) * 1000))
	case json.Unmarshal(encoded, &at) != nil:
		return 0, errors.New("expires is neither a Unix time in seconds nor an RFC 3339 time")
	}
	if !at.After(time.Now()) {
		return 0, fmt.Errorf("expires is %s, which has passed", at.UTC().Format(time.RFC3339))
	}
	return at.UnixMilli(), nil
}
