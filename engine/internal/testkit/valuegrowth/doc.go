// Package valuegrowth has benchmarks of what must not cost more as a broker holds more: finding and
// sending retained values, subscribing in bulk, and ending a session. Each runs at two sizes ten times
// apart, through real sockets:
//
//	go test ./engine/internal/testkit/valuegrowth -run '^$' -bench Growth -benchtime 3x
//
// The broker has its default settings but for one shard, so that the bystander is on the loop that does
// the work. cpu-ns is the processor time of the whole process, whose clients do little, and wait-ms the
// longest that the bystander has waited for a PINGRESP.
package valuegrowth
