// Command weir-bench measures MQTT 5 brokers: "run" drives one that is already
// running, and "compare" starts Weir and its peers and sets them side by side.
//
// The exit status is 0, 1 for a failure, or 2 for a wrong call.
package main
