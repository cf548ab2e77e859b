// Package bench measures MQTT 5 brokers. It is the body of the weir-bench
// command, and needs Linux.
//
// [Run] drives a broker that is already running. [Compare] starts Weir and its
// peers one after another and sets their figures side by side.
//
// The loop is closed: a message leaves its publisher's window once every
// subscriber has received it and, above QoS 0, the broker has acknowledged it.
// What counts is deliveries received, by the clock and by the broker's
// processor time. A message lost, duplicated or reordered fails the run.
//
// Both functions act on the whole process: they may pin its threads and raise
// GOMAXPROCS while they run, and they count its processor time as the driver's.
package bench
