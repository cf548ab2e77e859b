package index

// Match reports whether filter matches topic.
func Match[T string | []byte](filter string, topic T) bool {
	if isReserved(topic) && startsWithWildcard(filter) {
		return false
	}
	next, ok := matchLevels(filter, topic, 0)
	return ok && next > len(topic)
}

// MatchAny reports whether one of filters matches topic.
func MatchAny[T string | []byte](filters []string, topic T) bool {
	for _, filter := range filters {
		if Match(filter, topic) {
			return true
		}
	}
	return false
}

// isReserved reports whether topic is hidden from filters that start with a
// wildcard [MQTT-4.7.2-1].
func isReserved[T string | []byte](topic T) bool { return len(topic) > 0 && topic[0] == '$' }

func startsWithWildcard(filter string) bool {
	return hasFirstLevel(filter, "+") || filter == "#"
}

// matchLevels matches a run of filter levels against the levels of topic from
// offset at, and returns the offset of the level that follows them. An offset
// of len(topic) is an empty last level; one past it means that none is left.
func matchLevels[T string | []byte](levels string, topic T, at int) (next int, ok bool) {
	for i := 0; i <= len(levels); i, at = i+1, at+1 {
		switch {
		case levels[i:] == "#":
			return len(topic) + 1, true
		case at > len(topic):
			return 0, false
		case hasFirstLevel(levels[i:], "+"):
			for i++; at < len(topic) && topic[at] != '/'; {
				at++
			}
			continue
		}
		for ; i < len(levels) && levels[i] != '/'; i, at = i+1, at+1 {
			if at == len(topic) || topic[at] != levels[i] {
				return 0, false
			}
		}
		if at < len(topic) && topic[at] != '/' {
			return 0, false
		}
	}
	return at, true
}

func hasFirstLevel(levels, level string) bool {
	n := len(level)
	return (len(levels) == n || len(levels) > n && levels[n] == '/') && levels[:n] == level
}
