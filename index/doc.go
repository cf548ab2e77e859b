// Package index finds the MQTT topic filters that match a topic ([Filters])
// and the topics that match a filter ([Topics]).
//
// Matching follows section 4.7 of the MQTT standard: + stands for one level,
// which may be empty; # stands for any number of levels, so "a/#" matches "a";
// and a filter that starts with a wildcard matches no topic that starts with $.
// Nothing is validated here. An invalid filter or topic is stored and found
// again like any other, but what it matches is unspecified.
//
// The zero value of each index is empty and ready for use. Reads change
// nothing, so any number may run at once; a write must run alone. An index
// copies the strings that it keeps, and gives memory back as entries go.
package index
