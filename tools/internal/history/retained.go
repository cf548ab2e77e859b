package history

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/anishathalye/porcupine"
)

// register is a retained value as a single broker has it.
var register = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(value, input, _ any) (bool, any) {
		access := input.(Access)
		return access.Writes || access.Value == value, access.Value
	},
}

// checkRetained demands that each topic's accesses be linearizable.
func checkRetained(accesses []Access) (found []Violation) {
	topics := make(map[string][]Access)
	for _, a := range accesses {
		topics[a.Topic] = append(topics[a.Topic], a)
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if all := topics[topic]; !isLinearizable(all, math.MaxInt64) {
			slices.SortFunc(all, func(a, b Access) int { return cmp.Compare(a.Answered, b.Answered) })
			i, _ := slices.BinarySearchFunc(all, true, func(a Access, _ bool) int {
				if isLinearizable(all, a.Answered) {
					return -1
				}
				return 1
			})
			a := all[i]
			found = append(found, violation(StaleRetained, "no order of the writes to %s explains that node %d gave %d between %v and %v", topic, a.Node, a.Value, a.Sent, a.Answered))
		}
	}
	return found
}

// isLinearizable judges what was known at an instant. A write without an answer may take effect at any later
// time. If nobody has read its value it is left out, since each such write would double the search.
func isLinearizable(accesses []Access, now Instant) bool {
	isAnswered := func(a Access) bool { return a.Answered != 0 && a.Answered <= now }
	read := make(map[int]bool)
	for _, a := range accesses {
		if !a.Writes && isAnswered(a) {
			read[a.Value] = true
		}
	}
	var operations []porcupine.Operation
	for _, a := range accesses {
		switch {
		case isAnswered(a):
			operations = append(operations, porcupine.Operation{Input: a, Call: int64(a.Sent), Return: int64(a.Answered)})
		case a.Writes && read[a.Value]:
			operations = append(operations, porcupine.Operation{Input: a, Call: int64(a.Sent), Return: math.MaxInt64})
		}
	}
	return porcupine.CheckOperations(register, operations)
}
