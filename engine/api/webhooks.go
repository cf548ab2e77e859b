package api

import "time"

// WebhookState says whether a webhook delivers.
type WebhookState string

// The states.
const (
	WebhookOK       WebhookState = "ok"       // nothing is known to hold it up
	WebhookFailing  WebhookState = "failing"  // its last request failed
	WebhookRefusing WebhookState = "refusing" // the endpoint refuses its first messages, and has accepted none since
	WebhookRemoved  WebhookState = "removed"  // it has left the settings, and its session goes on queueing
)

// Webhook is the state of a webhook, and the answer to GET /webhooks/{name}. Its counts run from when the
// broker started or the webhook was added.
type Webhook struct {
	Name  string       `json:"name"`
	State WebhookState `json:"state"`
	// Since is when it last became ok, ceased to be, or was found to be removed.
	Since time.Time `json:"since"`
	// Endpoint is the scheme and the host of its URL.
	Endpoint string   `json:"endpoint,omitempty"`
	Topics   []string `json:"topics,omitempty"`
	// Warning says why it lacks a subscription that the settings ask for.
	Warning string `json:"warning,omitempty"`

	// QueuedMessages are waiting or in flight. The oldest was published at OldestAt, LagSeconds ago.
	QueuedMessages int        `json:"queued_messages"`
	OldestAt       *time.Time `json:"oldest_at,omitempty"`
	LagSeconds     float64    `json:"lag_seconds"`
	// RefusedMessages have been set aside. A resend has yet to get an answer for ResendingMessages of them.
	RefusedMessages   int `json:"refused_messages"`
	ResendingMessages int `json:"resending_messages"`

	Delivered uint64 `json:"delivered_messages"`
	SetAside  uint64 `json:"set_aside_messages"`
	// Dropped runs from when its session began.
	Dropped  uint64 `json:"dropped_messages"`
	Requests uint64 `json:"requests"`
	Failures uint64 `json:"failures"`

	LastSuccessAt *time.Time `json:"last_success_at,omitempty"`
	// The last error stays when the webhook delivers again. Its kind is http_ and the status, timeout, dns,
	// certificate or connection.
	LastError     string     `json:"last_error,omitempty"`
	LastErrorKind string     `json:"last_error_kind,omitempty"`
	LastStatus    int        `json:"last_status,omitempty"`
	LastErrorAt   *time.Time `json:"last_error_at,omitempty"`
	NextAttemptAt *time.Time `json:"next_attempt_at,omitempty"`
}

// WebhookList is the answer to GET /webhooks.
type WebhookList struct {
	Webhooks []Webhook `json:"webhooks"`
}

// WebhookChange is the answer to a command for a webhook.
type WebhookChange struct {
	Name string `json:"name"`
	// Messages is how many the command has taken up.
	Messages int `json:"messages"`
}

// WebhookBatch is the body that a webhook posts.
type WebhookBatch struct {
	Messages []WebhookMessage `json:"messages"`
}

// WebhookMessage is a message as an endpoint gets it.
type WebhookMessage struct {
	// ID is the same each time that the message is sent.
	ID    string `json:"id"`
	Topic string `json:"topic"`
	// The payload is Text if it is UTF-8, and otherwise Base64.
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
	// QoS and Retain are as it was published.
	QoS    byte      `json:"qos"`
	Retain bool      `json:"retain"`
	Time   time.Time `json:"time"`
	// ClientID is empty if no client published it. User is also empty for an anonymous one.
	ClientID string `json:"client_id"`
	User     string `json:"user"`

	// The rest are its MQTT 5 properties.
	ExpiresAt      *time.Time     `json:"expires_at,omitempty"`
	PayloadFormat  byte           `json:"payload_format,omitempty"`
	ContentType    string         `json:"content_type,omitempty"`
	ResponseTopic  string         `json:"response_topic,omitempty"`
	UserProperties []UserProperty `json:"user_properties,omitempty"`
	// The correlation data is Correlation if it is UTF-8, and otherwise CorrelationBase64.
	Correlation       *string `json:"correlation,omitempty"`
	CorrelationBase64 []byte  `json:"correlation_base64,omitempty"`
}

// RefusedPage is the answer to GET /webhooks/{name}/refused, oldest first.
type RefusedPage struct {
	Messages []RefusedMessage `json:"messages"`
	Total    int              `json:"total"`
	// NextAfter is there unless this is the last page.
	NextAfter string `json:"next_after,omitempty"`
}

// RefusedMessage is a message that a webhook has set aside.
type RefusedMessage struct {
	Message   WebhookMessage `json:"message"`
	RefusedAt time.Time      `json:"refused_at"`
	// Status is the endpoint's, and Cause has the start of what it answered.
	Status int    `json:"status,omitempty"`
	Cause  string `json:"cause"`
}
