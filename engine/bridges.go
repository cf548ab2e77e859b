package engine

// bridgePrefix and a bridge's name are the client id of its session here.
const bridgePrefix = "$bridge/"
