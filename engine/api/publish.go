package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// MaxBatch is the most messages that POST /publish takes in a list.
const MaxBatch = 1000

// Publication is the body of POST /publish, or a member of the list that is.
type Publication struct {
	Topic string `json:"topic"`
	// The payload is one of Text and Base64, or empty.
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
	QoS    byte   `json:"qos,omitempty"`
	Retain bool   `json:"retain,omitempty"`

	// Expiry is how long the message is worth delivering, or "0" for ever.
	Expiry        Interval `json:"expiry,omitempty"`
	ContentType   string   `json:"content_type,omitempty"`
	ResponseTopic string   `json:"response_topic,omitempty"`
	// The correlation data is one of Correlation and CorrelationBase64, or absent.
	Correlation       string         `json:"correlation,omitempty"`
	CorrelationBase64 []byte         `json:"correlation_base64,omitempty"`
	UserProperties    UserProperties `json:"user_properties,omitempty"`
}

// Published is the answer to POST /publish.
type Published struct {
	Topic string `json:"topic"`
	Bytes int    `json:"bytes"`
	// Matched says that some session was sent the message, or that it was retained.
	Matched bool `json:"matched"`
	// Retained is false if the retained caps or retained.topics kept the value out.
	Retained bool `json:"retained"`
}

// PublishedBatch is the answer to POST /publish with a list, also if room ran out.
type PublishedBatch struct {
	// Accepted counts the messages that were published, from the first. No later one was.
	Accepted int         `json:"accepted"`
	Messages []Published `json:"messages"`
	// Cause says why the next one was refused, if one was.
	Cause string `json:"error,omitempty"`
}

// Request is the body of POST /request. Its Expiry is its Timeout unless it is given.
type Request struct {
	Publication
	Timeout Interval `json:"timeout,omitempty"`
	// Responder, unless empty, is the only client id whose reply counts.
	Responder string `json:"responder,omitempty"`
}

// Reply is the answer to POST /request.
type Reply struct {
	Topic string `json:"topic"`
	// ClientID and User say who replied.
	ClientID string `json:"client_id"`
	User     string `json:"user"`
	// The payload is Text if it is UTF-8, and otherwise Base64.
	Text           *string        `json:"text,omitempty"`
	Base64         []byte         `json:"base64,omitempty"`
	Bytes          int            `json:"bytes"`
	ContentType    string         `json:"content_type,omitempty"`
	UserProperties []UserProperty `json:"user_properties,omitempty"`
}

// Interval is a time such as "90s", "12h" or "30d". In JSON it may also be a number of seconds.
type Interval string

// UnmarshalJSON implements json.Unmarshaler. The broker checks the value, since it knows the field.
func (i *Interval) UnmarshalJSON(raw []byte) error {
	if json.Unmarshal(raw, (*string)(i)) != nil {
		*i = Interval(raw)
	}
	if *i != "" && strings.Trim(string(*i), "0123456789.") == "" {
		*i += "s"
	}
	return nil
}

// UserProperties is a list. In JSON it may also be an object of strings, whose order is kept.
type UserProperties []UserProperty

// UnmarshalJSON implements json.Unmarshaler.
func (u *UserProperties) UnmarshalJSON(raw []byte) error {
	malformed := errors.New(`user_properties: it is neither a list of {"name", "value"} nor an object of strings`)
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if !bytes.HasPrefix(raw, []byte("{")) {
		if decoder.Decode((*[]UserProperty)(u)) != nil {
			return malformed
		}
		return nil
	}
	*u = nil
	_, _ = decoder.Token() // the brace; raw is valid JSON
	for decoder.More() {
		key, _ := decoder.Token()
		token, _ := decoder.Token()
		name, _ := key.(string)
		value, isText := token.(string)
		if !isText {
			return malformed
		}
		*u = append(*u, UserProperty{name, value})
	}
	return nil
}
