package api

import "time"

// Payload is a message's bytes, or their start: as Text if that is UTF-8, and
// otherwise as Base64.
type Payload struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
	// Bytes is the size of the whole.
	Bytes     int  `json:"bytes"`
	Truncated bool `json:"truncated"`
	// Hidden says that the token's role may not see the bytes.
	Hidden bool `json:"hidden,omitempty"`
}

// Content returns the bytes that p holds.
func (p Payload) Content() []byte {
	if p.Text != nil {
		return []byte(*p.Text)
	}
	return p.Base64
}

// MaxRetainedPage is the largest limit that GET /retained takes.
const MaxRetainedPage = 1000

// RetainedPage is the answer to GET /retained.
type RetainedPage struct {
	Values []Retained `json:"values"`
	// NextAfter is there unless this is the last page.
	NextAfter string `json:"next_after,omitempty"`
}

// Retained is a topic's retained value, and the answer to GET /retained/value.
type Retained struct {
	Topic string `json:"topic"`
	QoS   byte   `json:"qos"`
	// Publisher is nil unless the value is known to be a client's.
	Publisher *Publisher `json:"publisher,omitempty"`
	// Withheld says that subscriptions are not sent it, since its publisher may no longer write it.
	Withheld bool `json:"withheld,omitempty"`
	// Bytes counts the topic, the properties and the payload.
	Bytes          int64          `json:"bytes"`
	ExpiresAt      *time.Time     `json:"expires_at,omitempty"`
	Payload        Payload        `json:"payload"`
	ContentType    string         `json:"content_type,omitempty"`
	ResponseTopic  string         `json:"response_topic,omitempty"`
	UserProperties []UserProperty `json:"user_properties,omitempty"`
}

// Publisher is the client that a retained value came from.
type Publisher struct {
	ClientID string `json:"client_id"`
	// User is empty for an anonymous client.
	User string `json:"user"`
}

// UserProperty is a name and a value. Names may repeat.
type UserProperty struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// DeletedValue is the answer to DELETE /retained/value.
type DeletedValue struct {
	Topic string `json:"topic"`
}

// DeletedValues is the answer to DELETE /retained.
type DeletedValues struct {
	DryRun bool `json:"dry_run"`
	Values int  `json:"values"`
	// Bytes counts their topics, properties and payloads.
	Bytes int64 `json:"bytes"`
	// Topics has up to 1,000 of them.
	Topics []string `json:"topics"`
}
