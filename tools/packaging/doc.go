// Package packaging holds what Weir is installed with: the Debian package, its unit and
// example settings, and the Dockerfile. Its only Go is their tests.
package packaging
