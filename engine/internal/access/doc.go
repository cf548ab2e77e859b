// Package access turns the settings of authentication, access rules and TLS into what a
// running broker consults. It checks those [Options], works out what each listener
// inherits from the general ones, and reads the files that they name into [Files].
//
// The packages below it each know one format or mechanism: passwords, acl, certs and
// ciphers parse, remote makes HTTP requests, and auth judges a client by what they give.
//
// # Ownership
//
// Files belongs to the goroutine that loads it, and does not change after its last Read
// method has returned. Any goroutine may then use it. A reload builds another Files.
//
// # Invariants
//
//   - Loading changes nothing in the Files that is in force, so a reload that fails leaves
//     the old rules whole.
//   - Loading sends no request. Only [Remotes.Apply] and logins do.
//   - Listeners keep their order everywhere: an index into Options.Listeners is one into
//     Files.TLS, Rules.Trust and Rules.Listeners.
//   - An error names the key where the value was written: the listener's own, or the
//     general one from which it is inherited.
package access
