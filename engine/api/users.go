package api

// MaxUserPage is the most users or roles that one page has.
const MaxUserPage = 10_000

// User is a user in the store. Its password and hash are never shown.
type User struct {
	Name string `json:"name"`
	// HasPassword is false for a user who logs in by other means, such as a certificate.
	HasPassword bool     `json:"has_password"`
	Roles       []string `json:"roles"`
	// ClientID, unless empty, is the pattern of the only client ids that the user may have.
	ClientID string `json:"client_id,omitempty"`
	Disabled bool   `json:"disabled"`
}

// UserChange adds a user, or changes one. What is nil stays as it is.
type UserChange struct {
	// Name may be left out where the path has it.
	Name string `json:"name,omitempty"`
	// Password is stored as a hash of the kind that Scheme names: pbkdf2, which is the
	// default, bcrypt, argon2id or scram-sha-256.
	Password *string `json:"password,omitempty"`
	Scheme   string  `json:"scheme,omitempty"`
	// Hash is one as a password file has it. An empty one removes the password.
	Hash *string `json:"hash,omitempty"`
	// Roles replaces the user's roles. An empty list that is not nil removes them.
	Roles []string `json:"roles,omitzero"`
	// ClientID binds the user to the client ids that fit it, in which * is any text and %u
	// the user's name. An empty one removes the binding.
	ClientID *string `json:"client_id,omitempty"`
	Disabled *bool   `json:"disabled,omitempty"`
}

// UserQuery chooses users. The zero UserQuery chooses the first hundred.
type UserQuery struct {
	// Search is text that the name must have, in either case, and Role one that the user must hold.
	Search, Role string
	// Disabled, unless nil, chooses only the users who are, or are not.
	Disabled *bool
	// After is the last page's NextAfter.
	After string
	Limit int
}

// UserPage is a part of the users, by name.
type UserPage struct {
	Users []User `json:"users"`
	// Total counts the users that were chosen, on all pages.
	Total int `json:"total"`
	// NextAfter is empty on the last page.
	NextAfter string `json:"next_after,omitempty"`
}

// UsersChanged is what a change to users has done.
type UsersChanged struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Effect
}

// DeletedUser is what deleting a user has done.
type DeletedUser struct {
	Name string `json:"name"`
	// InPasswordFile says that a password file has the name too, so that it can still log in.
	InPasswordFile bool `json:"in_password_file"`
	Effect
}

// Effect is what a change to users or roles has meant for clients.
type Effect struct {
	// Sessions counts those that were judged again, and Disconnected the connections that were closed.
	Sessions     int `json:"sessions"`
	Disconnected int `json:"disconnected"`
	// Incomplete, in a cluster, says why a node has yet to confirm the change, and is not counted.
	Incomplete string `json:"incomplete,omitempty"`
}

// Rule grants or denies the topics of a filter, in which %u is the user and %c the client id.
type Rule struct {
	// Access is read, write, readwrite or deny.
	Access string `json:"access"`
	Filter string `json:"filter"`
}

// Role is a named list of rules.
type Role struct {
	Name  string `json:"name"`
	Rules []Rule `json:"rules"`
	// Users counts the stored users who hold it.
	Users int `json:"users"`
}

// RoleChange adds a role, or replaces its rules.
type RoleChange struct {
	Rules []Rule `json:"rules"`
}

// RoleChanged is what putting or deleting a role has done.
type RoleChanged struct {
	Role
	Effect
}

// RolePage is a part of the roles, by name.
type RolePage struct {
	Roles []Role `json:"roles"`
	// Total counts the roles that were chosen, on all pages.
	Total int `json:"total"`
	// NextAfter is empty on the last page.
	NextAfter string `json:"next_after,omitempty"`
}
