package api

import "time"

// Token describes an admin token, and is the answer to GET /whoami and DELETE /tokens/{name}.
type Token struct {
	// Name is "admin.token" for the token of the settings or the data directory.
	Name string `json:"name"`
	// Role is read, publish, operate or admin. Each may do all that those before it may.
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	// CreatedBy is the name of the token that made this one.
	CreatedBy string `json:"created_by,omitempty"`
}

// NewToken is the body of POST /tokens.
type NewToken struct {
	Name string `json:"name"`
	Role string `json:"role"`
}

// IssuedToken is the answer to POST /tokens.
type IssuedToken struct {
	Token
	// Secret is the bearer token. The broker keeps only its hash, and cannot show it again.
	Secret string `json:"token"`
}

// TokenList is the answer to GET /tokens, by name. It leaves out admin.token.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}
