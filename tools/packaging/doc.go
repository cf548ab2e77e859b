// Package packaging holds what Weir is installed with: the Debian package, its unit and example
// settings, the Dockerfile, and the files for Compose and Kubernetes. Its only Go is their tests.
//
// Those that install or start anything do so as root in namespaces of their own. They need no container
// engine: buildah builds and runs the image, and the tests play the parts of Docker and the kubelet.
package packaging
