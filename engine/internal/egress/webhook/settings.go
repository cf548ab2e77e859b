package webhook

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/certs"
	"github.com/weirmq/weir/engine/internal/access/remote"
	"github.com/weirmq/weir/engine/internal/base/setting"
)

const (
	mostBatch      = 10_000
	mostBatchBytes = 64 << 20
	// keyPrefix begins a secret in the form of Standard Webhooks, whose key has at least leastKey bytes.
	keyPrefix = "whsec_"
	leastKey  = 24
)

// Options is a webhook as the configuration has it. An empty field means its default.
type Options struct {
	Name          string
	URL           string
	Topics        []string
	Headers       map[string]string
	Secret        string
	MaxBatch      int
	MaxBatchBytes int64
	Timeout       time.Duration
	MinBackoff    time.Duration
	MaxBackoff    time.Duration
	CAFile        string
}

// Settings is Options that have been checked, with their defaults and what their files hold.
type Settings struct {
	Options
	// url has no credentials: header has them.
	url    *url.URL
	header http.Header
	keys   [][]byte
	tls    *tls.Config
	// secrets are the texts that redact takes out, the longest first.
	secrets []string
}

var (
	validName  = regexp.MustCompile(`^[\w-][\w.-]{0,63}$`)
	ownHeaders = []string{"Connection", "Content-Encoding", "Content-Length", "Transfer-Encoding", "Upgrade", "Webhook-Id", "Webhook-Signature", "Webhook-Timestamp"}
)

// Load checks the webhooks and reads their files. No error repeats a URL, a header's value or a secret.
func Load(all []Options) ([]*Settings, *setting.Error) {
	loaded := make([]*Settings, len(all))
	for i, o := range all {
		s := &Settings{Options: o}
		err := s.load()
		if err == nil && slices.ContainsFunc(all[:i], func(earlier Options) bool { return earlier.Name == o.Name }) {
			err = setting.Errorf("name", "%q is the name of another webhook", o.Name)
		}
		if err != nil {
			err.Key = fmt.Sprintf("webhook[%d].%s", i, err.Key)
			return nil, err
		}
		loaded[i] = s
	}
	return loaded, nil
}

func (s *Settings) load() *setting.Error {
	if !validName.MatchString(s.Name) {
		return setting.Errorf("name", "%q is not a name of 1 to 64 letters, digits, dots, - and _, with no dot first", s.Name)
	}
	s.Topics, s.Headers = slices.Clone(s.Topics), maps.Clone(s.Headers)
	s.MaxBatch, s.MaxBatchBytes, s.Timeout = cmp.Or(s.MaxBatch, 500), cmp.Or(s.MaxBatchBytes, 512<<10), cmp.Or(s.Timeout, 30*time.Second)
	s.MaxBackoff = cmp.Or(s.MaxBackoff, max(30*time.Second, s.MinBackoff))
	s.MinBackoff = cmp.Or(s.MinBackoff, min(250*time.Millisecond, s.MaxBackoff))
	s.header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"weir"}}
	if err := cmp.Or(
		setting.Wrap("url", s.parseURL()),
		checkTopics(s.Topics),
		setting.Wrap("headers", s.parseHeaders()),
		setting.Wrap("secret", s.parseSecret()),
		setting.Within("max_batch", s.MaxBatch, mostBatch),
		setting.Within("max_batch_bytes", s.MaxBatchBytes, mostBatchBytes),
		setting.Within("timeout", s.Timeout, time.Hour),
		setting.Within("max_backoff", s.MaxBackoff, 24*time.Hour),
		setting.Within("min_backoff", s.MinBackoff, s.MaxBackoff),
	); err != nil {
		return err
	}
	s.secrets = slices.DeleteFunc(s.secrets, func(secret string) bool { return len(secret) < leastRedacted })
	slices.SortFunc(s.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return setting.Wrap("ca_file", s.loadCAs())
}

func (s *Settings) parseURL() error {
	u, err := url.Parse(s.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("is not an http:// or https:// URL with a host; the value may hold a secret, and is not shown")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return errors.New("has a port that is not from 1 to 65535")
	}
	if strings.Contains(s.URL, "#") || strings.Contains(u.RawQuery, " ") {
		return errors.New("has a # or a space, which must be written as %23 or %20")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		s.header.Set("Authorization", "Basic "+basic)
		s.secrets = append(s.secrets, u.User.Username(), password, basic)
	}
	s.secrets = append(s.secrets, u.RequestURI(), u.Path, u.RawQuery)
	for _, values := range u.Query() {
		s.secrets = append(s.secrets, values...)
	}
	u.User, s.url = nil, u
	return nil
}

func checkTopics(topics []string) *setting.Error {
	if len(topics) == 0 {
		return setting.Errorf("topics", "needs at least one topic filter")
	}
	for _, filter := range topics {
		if strings.HasPrefix(filter, "$share/") {
			return setting.Errorf("topics", "%q is a shared subscription, which a webhook cannot have", filter)
		}
		if err := codec.CheckCharacters("the filter", []byte(filter), codec.TopicFilterInvalid); err != nil {
			return setting.Errorf("topics", "%q is not a topic filter: %v", filter, err)
		}
	}
	return setting.Filters("topics", topics)
}

func (s *Settings) parseHeaders() error {
	given, err := remote.ParseHeadersBeside(ownHeaders, s.Headers)
	if err != nil {
		return err
	}
	if given["Authorization"] != nil && s.header["Authorization"] != nil {
		return errors.New("has Authorization, and the URL has credentials too")
	}
	for name, values := range given {
		s.header[name] = values
		s.secrets = append(append(s.secrets, values[0]), strings.Fields(values[0])...)
	}
	return nil
}

// parseSecret takes keys in the standard form, of which there are two while one replaces another, or
// any other text as a key by itself.
func (s *Settings) parseSecret() error {
	s.secrets = append(s.secrets, s.Secret)
	if !strings.Contains(s.Secret, keyPrefix) {
		if s.Secret != "" {
			s.keys = [][]byte{[]byte(s.Secret)}
		}
		return nil
	}
	for word := range strings.FieldsSeq(s.Secret) {
		encoded, ok := strings.CutPrefix(word, keyPrefix)
		key, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil || len(key) < leastKey {
			return fmt.Errorf("each key must be %s and then at least %d bytes in base64", keyPrefix, leastKey)
		}
		s.keys, s.secrets = append(s.keys, key), append(s.secrets, encoded)
	}
	return nil
}

func (s *Settings) loadCAs() error {
	s.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CAFile == "" {
		return nil
	}
	if s.url.Scheme != "https" {
		return errors.New("is only for an https:// URL")
	}
	cas, err := certs.Load(s.CAFile)
	s.tls.RootCAs = certs.Pool(cas)
	return err
}

// endpoint is all that may be shown of the URL, since a path or a query often holds a token.
func (s *Settings) endpoint() string { return s.url.Scheme + "://" + s.url.Host }
