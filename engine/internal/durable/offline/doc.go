// Package offline verifies, dumps and repairs a data directory that no broker has open.
// docs/contributing/storage-format.md describes what it reads and writes.
//
// Each command holds the log's own lock: shared while it reads, and exclusive from before
// its first change. Verifying and dumping change nothing. A repair keeps the original
// files, can be interrupted at any point and run again, and lets no broker open the
// directory until it has finished. A command owns all that it builds, and runs on its
// caller's goroutine. Format 1 is for package migrate, with which this one shares
// packages datadir, findings and dumpline.
//
//	survey.go     recovers the state past any damage, with the broker's own code
//	lenient.go    reads a checkpoint past its damaged pages
//	mend.go       takes from older records what a damaged checkpoint lacks
//	census.go     reads the live bodies (read.go) and counts the queues (queues.go)
//	objects.go    counts, saves and prints users, roles, bans and tokens
//	report.go     says all that in words
//	rebuild.go    writes what was saved as a new store
//	repair.go     puts that store in place of the damaged one
//	dump.go       prints the checkpoint and the records, one to a line
package offline
