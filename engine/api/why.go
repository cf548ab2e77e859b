package api

// Explanation is the answer to GET /sessions/{client_id}/why. It says in plain words why a
// client does or does not get messages.
type Explanation struct {
	ClientID string `json:"client_id"`
	Topic    string `json:"topic,omitempty"`
	// Exists says that the client id has a session.
	Exists bool `json:"exists"`
	// Verdict holds the finding that matters most, or says that there is no problem.
	Verdict string `json:"verdict"`
	// Level is the verdict's. It is ok only if nothing is wrong and nothing is unknown.
	Level    Level     `json:"level"`
	Findings []Finding `json:"findings"`
	Drops    []Drop    `json:"drops"`
}

// Finding is one statement of an Explanation.
type Finding struct {
	// About is session, bridge, webhook, subscription, acl, publisher, queue or drops.
	About string `json:"about"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
	// Command, if there is one, mends the problem.
	Command string `json:"command,omitempty"`
}

// Level says how a finding bears on the client's messages.
type Level string

// The levels.
const (
	LevelOK      Level = "ok"      // it was checked, and is in order
	LevelNote    Level = "note"    // it is worth knowing, and no fault
	LevelUnknown Level = "unknown" // the broker cannot tell
	LevelProblem Level = "problem" // it holds messages back, or has lost some
)
