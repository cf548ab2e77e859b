// Package e2e tests the weir binary from outside: with real clients, signals,
// files and disks. It has no code but its tests.
package e2e
