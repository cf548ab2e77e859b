// Package archive turns a store that is in use into a tar archive, for a backup or for another node
// of a cluster, and such an archive into files again.
//
// An archive holds the store as of one moment: its checkpoint, its end file, its segments and then
// their checksums. One without those checksums is not whole. The package holds no state.
package archive

// ContentType is an archive's.
const ContentType = "application/x-tar"
