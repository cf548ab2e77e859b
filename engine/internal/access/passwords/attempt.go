package passwords

import "encoding/binary"

// Fingerprint stands for a secret within one run of the broker.
type Fingerprint [16]byte

// Attempt is a login to be checked against a file. Its methods do the same work
// whether or not the file has the user.
type Attempt struct {
	User string
	// Entry is nil if the file does not have the user.
	Entry *Entry

	password []byte
	// fileVersion is zero without a file, and storedVersion unless Entry is from a Store.
	fileVersion, storedVersion digest
	// against is Entry, or else some other user's. It is nil for an empty file.
	against *Entry
}

// Attempt prepares the check of a password, which must not change meanwhile.
func (f *File) Attempt(user string, password []byte) *Attempt {
	a := &Attempt{User: user, Entry: f.users[user], fileVersion: f.version, password: password, against: f.decoy(user)}
	if a.Entry != nil {
		a.against = a.Entry
	}
	return a
}

// Remembered reports that the password has matched before, at almost no cost.
func (a *Attempt) Remembered() bool {
	return a.against != nil && a.against.Remembers(a.password) && a.Entry != nil
}

// Verify hashes the password, and remembers it if it is the user's. As in Mosquitto,
// an empty password is nobody's.
func (a *Attempt) Verify() bool {
	switch {
	case a.against == nil || len(a.password) == 0:
		return false
	case a.Entry == nil:
		a.against.Matches(a.password)
		return false
	}
	return a.Entry.Verify(a.password)
}

// Fingerprint is the same for two attempts only if their results are. It changes with
// any user's line: if it followed this user's alone, the failures that outlast a
// reload would show which users exist. Stored users change too often for that, so there it
// follows only the user's own hash.
func (a *Attempt) Fingerprint() Fingerprint {
	sum := keyed(processKey, a.fileVersion[:], a.storedVersion[:], binary.AppendUvarint(nil, uint64(len(a.User))), []byte(a.User), a.password)
	return Fingerprint(sum[:])
}

// PasswordFingerprint is the same for all attempts with one password.
func (a *Attempt) PasswordFingerprint() Fingerprint {
	sum := keyed(processKey, []byte("password "), a.password)
	return Fingerprint(sum[:])
}
