package packaging

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/wire"
)

func testKubernetes(t *testing.T, s site, recipe []string) {
	api := startAPIServer(t)
	k := newKubelet(api, s.image)
	user := shell{t, s.sources, []string{"KUBECONFIG=" + api.kubeconfig, "HOME=" + t.TempDir(), "IMAGE=" + podImage}}
	for _, line := range recipe {
		if strings.HasPrefix(line, "kubectl rollout status") {
			startPods(k)
		}
		if strings.HasPrefix(line, "kubectl exec") {
			before, command, _ := strings.Cut(line, " -- ")
			k.pods[before[strings.LastIndexByte(before, ' ')+1:]].exec(user.words(command)...)
		} else if output := user.line(line); strings.Contains(output, "Warning") {
			t.Errorf("%s prints\n%s", line, output)
		}
	}
	alice := client{t, "alice"}
	ready, port := api.awaitEndpoints("weir", 3)
	client{t: t}.wantRefused(fmt.Sprint(ready[0].IP, ":", port))

	// The pod that replaces one has TLS switched on.
	certificates := t.TempDir()
	trusted := writeCertificate(t, certificates)
	putSecret := fmt.Sprintf("kubectl create secret tls weir-tls --cert %s/server.crt --key %[1]s/server.key --dry-run=client -o json | kubectl apply -f -", certificates)
	user.line(putSecret)
	withTLS := filepath.Join(t.TempDir(), "kubernetes.yaml")
	check(t, os.WriteFile(withTLS, []byte(strings.Replace(uncomment(read(t, "kubernetes.yaml")), "image: weir\n", "image: "+podImage+"\n", 1)), 0o600))
	user.run("kubectl", "apply", "-f", withTLS)

	old := k.pods["weir-2"]
	alice.leaveMessage(old.address(port))
	connected := alice.dial(old.address(port), wire.Clean(codec.V5, ""))
	eventually(t, func() error { return api.evict("weir-2") })
	if err := api.evict("weir-1"); err == nil || !strings.Contains(err.Error(), "disruption budget") {
		t.Fatalf("a second eviction gives %v", err)
	}
	k.terminate(old, func() {
		if got, err := connected.Read(); err != nil || got.Reason != codec.UseAnotherServer {
			t.Errorf("a client of the pod gets %+v with error %v", got, err)
		}
		if old.ready() == nil || old.live() != nil {
			t.Errorf("after the drain its probes give %v and %v", old.ready(), old.live())
		}
	})
	alice.findMessage(k.pods["weir-0"].address(port))

	// It is of use before its peers have learnt its new address.
	replaced := k.start("weir-2")
	k.awaitReady(replaced)
	k.publishNames(replaced.spec.Subdomain)
	alice.findMessage(replaced.address(port))

	check(t, shakeHands(replaced.address(8883), trusted))
	renewed := writeCertificate(t, certificates)
	user.line(putSecret)
	k.project(replaced)
	awaitOutput(t, replaced.process, "msg=reloaded")
	check(t, shakeHands(replaced.address(8883), renewed))
}

// startPods starts all before any name resolves. They must count as alive meanwhile, and not as ready.
func startPods(k *kubelet) {
	for _, name := range []string{"weir-0", "weir-1", "weir-2"} {
		k.start(name)
	}
	for _, p := range k.pods {
		awaitOutput(k.t, p.process, "host name is not known")
		if p.live() != nil || p.ready() == nil {
			k.t.Errorf("while it waits for its peers, the probes of %s give %v and %v", p.name, p.live(), p.ready())
		}
	}
	k.publishNames(k.pods["weir-0"].spec.Subdomain)
	for _, p := range k.pods {
		k.awaitReady(p)
	}
}
