package packaging

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

const (
	apiServerURL = "https://127.0.0.1:6443"
	apiToken     = "of-the-test"
	namespace    = "messaging"
)

// An apiServer is a real one on the sandbox's loopback address, with the real controllers of what
// kubernetes.yaml has. Its namespace admits only pods that meet the restricted standard.
type apiServer struct {
	t          *testing.T
	client     *http.Client
	kubeconfig string
}

func startAPIServer(t *testing.T) *apiServer {
	dir := t.TempDir()
	a := &apiServer{t, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: writeCertificate(t, dir)}}}, filepath.Join(dir, "kubeconfig")}
	check(t, os.WriteFile(filepath.Join(dir, "tokens"), []byte(apiToken+",test,1,system:masters\n"), 0o600))
	check(t, os.WriteFile(a.kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: test,
clusters: [{name: test, cluster: {server: %q, certificate-authority: server.crt}}], users: [{name: test, user: {token: %s}}],
contexts: [{name: test, context: {cluster: test, user: test, namespace: %s}}]}`, apiServerURL, apiToken, namespace), 0o600))
	start := func(program, flags string) *weirproc.Process {
		return launch(t, weirproc.Command{Binary: program, Args: strings.Fields(flags), Dir: dir})
	}
	start("etcd", "--listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380")
	server := start("kube-apiserver", `--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
		--endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --enable-priority-and-fairness=false --watch-cache=false
		--tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens
		--service-account-key-file=server.crt --service-account-signing-key-file=server.key --service-account-issuer=test`)
	awaitOutput(t, server, "Serving securely")
	eventually(t, func() error { return a.call(http.MethodGet, "/readyz", "", nil) })
	check(t, a.call(http.MethodPost, "/api/v1/namespaces", `{"metadata": {"name": "`+namespace+`", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, nil))
	start("kube-controller-manager", `--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --flex-volume-plugin-dir=plugins
		--controllers=statefulset-controller,serviceaccount-controller,endpoints-controller,disruption-controller`)
	return a
}

// call takes a path that does not begin with a slash for one of the namespace's core objects.
func (a *apiServer) call(method, path, body string, answer any) error {
	if path[0] != '/' {
		path = "/api/v1/namespaces/" + namespace + "/" + path
	}
	request, err := http.NewRequestWithContext(a.t.Context(), method, apiServerURL+path, strings.NewReader(body))
	check(a.t, err)
	request.Header.Set("Authorization", "Bearer "+apiToken)
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	case err != nil || answer == nil:
		return err
	}
	return json.Unmarshal(text, answer)
}

func (a *apiServer) evict(pod string) error {
	return a.call(http.MethodPost, "pods/"+pod+"/eviction", `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+pod+`"}}`, nil)
}

// An endpoint is a pod that a service leads to.
type endpoint struct{ IP, Hostname string }

// awaitEndpoints returns a service's, and their first port, once it has so many.
func (a *apiServer) awaitEndpoints(service string, count int) (all []endpoint, port int) {
	a.t.Helper()
	eventually(a.t, func() error {
		var found struct {
			Subsets []struct {
				Addresses []endpoint
				Ports     []struct{ Port int }
			}
		}
		if err := a.call(http.MethodGet, "endpoints/"+service, "", &found); err != nil {
			return err
		}
		if len(found.Subsets) != 1 || len(found.Subsets[0].Addresses) != count {
			return fmt.Errorf("the service %s leads to %+v, and not to %d pods", service, found, count)
		}
		all, port = found.Subsets[0].Addresses, found.Subsets[0].Ports[0].Port
		return nil
	})
	return all, port
}
