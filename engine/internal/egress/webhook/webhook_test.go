package webhook

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func validOptions() Options {
	return Options{Name: "h", URL: "https://127.0.0.1:1/hook", Topics: []string{"t"}}
}

// The vector is the one that the libraries of Standard Webhooks are tested with.
func TestTheSignatureIsTheStandards(t *testing.T) {
	const key, signature = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
	o := validOptions()
	o.Secret = "whsec_" + strings.Repeat("A", 32) + " " + key
	loaded, err := Load([]Options{o})
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Fields(sign(loaded[0].keys, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)))
	if len(got) != 2 || got[0] == signature || got[1] != signature {
		t.Errorf("the signatures are %q", got)
	}
}

func TestRetryAfterIsBounded(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for _, c := range []struct {
		value, date string
		want        time.Duration
	}{
		{"", "", 0}, {"120", "", 2 * time.Minute}, {"-1", "", 0}, {"soon", "", 0}, {"86400", "", time.Hour}, {strings.Repeat("9", 30), "", time.Hour},
		{at(time.Minute), "", time.Minute}, {at(-time.Minute), "", 0}, {at(48 * time.Hour), "", time.Hour},
		{at(-time.Hour), at(-time.Hour - time.Minute), time.Minute},
	} {
		if got := retryAfter(http.Header{"Retry-After": {c.value}, "Date": {c.date}}, now); got != c.want {
			t.Errorf("%q at %q gives %v, want %v", c.value, c.date, got, c.want)
		}
	}
	if a := judge(&http.Response{StatusCode: http.StatusRequestEntityTooLarge, Header: http.Header{"Retry-After": {"1"}}}, now); a.verdict != failed {
		t.Errorf("413 for a second is %+v", a)
	}
}

func TestAPauseDoublesUpToItsBound(t *testing.T) {
	s, p := &Settings{Options: Options{MinBackoff: time.Minute, MaxBackoff: 5 * time.Minute}}, pause{}
	for i := range 100 {
		want := min(time.Minute<<min(i, 3), s.MaxBackoff)
		if got := time.Until(p.extend(s, 0)); got > want || got < want*3/4-10*time.Second {
			t.Fatalf("pause %d is %v, want a little under %v", i, got, want)
		}
	}
}

func TestBadSettingsNameTheirKeyAndNoSecret(t *testing.T) {
	for _, c := range []struct {
		key    string
		change func(*Options)
	}{
		{"name", func(o *Options) { o.Name = "" }},
		{"name", func(o *Options) { o.Name = "a/refused" }},
		{"name", func(o *Options) { o.Name = ".." }},
		{"name", func(o *Options) { o.Name = "first" }},
		{"url", func(o *Options) { o.URL = "" }},
		{"url", func(o *Options) { o.URL = "ftp://a:hunter2@127.0.0.1" }},
		{"url", func(o *Options) { o.URL = "http://a:hunter2/@127.0.0.1" }},
		{"url", func(o *Options) { o.URL = "http://127.0.0.1:99999/hunter2" }},
		{"url", func(o *Options) { o.URL = "http://127.0.0.1/?hunter2#2" }},
		{"topics", func(o *Options) { o.Topics = nil }},
		{"topics", func(o *Options) { o.Topics = []string{"a/#/b"} }},
		{"topics", func(o *Options) { o.Topics = []string{"$share/g/t"} }},
		{"headers", func(o *Options) { o.Headers = map[string]string{"Key: hunter2": ""} }},
		{"headers", func(o *Options) { o.Headers = map[string]string{"Key": "hunter2\n"} }},
		{"headers", func(o *Options) { o.Headers = map[string]string{"Key": "a", "key": "hunter2"} }},
		{"headers", func(o *Options) { o.Headers = map[string]string{"webhook-id": "hunter2"} }},
		{"headers", func(o *Options) {
			o.URL, o.Headers = "http://a:b@127.0.0.1", map[string]string{"authorization": "hunter2"}
		}},
		{"secret", func(o *Options) { o.Secret = "whsec_hunter2" }},
		{"max_batch", func(o *Options) { o.MaxBatch = -1 }},
		{"max_batch_bytes", func(o *Options) { o.MaxBatchBytes = 1 << 40 }},
		{"timeout", func(o *Options) { o.Timeout = -1 }},
		{"min_backoff", func(o *Options) { o.MinBackoff, o.MaxBackoff = 2, 1 }},
		{"ca_file", func(o *Options) { o.CAFile = t.TempDir() + "/none" }},
		{"ca_file", func(o *Options) { o.URL, o.CAFile = "http://127.0.0.1", "ca.pem" }},
	} {
		all := []Options{validOptions(), validOptions()}
		all[0].Name = "first"
		c.change(&all[1])
		if _, err := Load(all); err == nil || err.Key != "webhook[1]."+c.key || strings.Contains(err.Cause, "hunter2") {
			t.Errorf("%+v gives %v, want an error for %s", all[1], err, c.key)
		}
	}
}

func TestBatchesGrowAgainForAnEndpointThatIsSlowAtAnySize(t *testing.T) {
	const timeout = 30 * time.Second
	timedOut, slow := answer{verdict: failed, kind: "timeout"}, answer{verdict: accepted, took: timeout / 2}
	after := func(failure answer, failures int) (*hook, *lane) {
		h := new(hook)
		h.endpoint.Store(&endpoint{Settings: &Settings{Options: Options{Timeout: timeout}}})
		l := newLane(h, "")
		l.size = 64
		for h.pause.count = 1; h.pause.count <= failures; h.pause.count++ {
			h.resize(l, l.size, &failure)
		}
		h.pause = pause{}
		for range 6 {
			h.resize(l, l.size, &slow)
		}
		return h, l
	}
	for _, outage := range []answer{{verdict: failed, status: http.StatusServiceUnavailable}, timedOut} {
		if _, l := after(outage, 20); l.size < 64 {
			t.Errorf("after an outage with %+v, batches stay at %d", outage, l.size)
		}
	}
	h, l := after(timedOut, patientFailures+1)
	if l.size != 32 {
		t.Errorf("64 took too long and 32 did not, and batches are now at %d", l.size)
	}
	h.tooSlowAt = h.tooSlowAt.Add(-2 * tooLargeFor)
	if h.resize(l, l.size, &slow); l.size != 64 {
		t.Errorf("long after the time-out, batches are at %d", l.size)
	}
}
