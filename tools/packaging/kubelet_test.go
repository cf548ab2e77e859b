package packaging

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

type probe struct{ HTTPGet struct{ Path, Port string } }

// podSpec has the parts that decide how a pod's process runs.
type podSpec struct {
	Subdomain                     string
	EnableServiceLinks            bool
	TerminationGracePeriodSeconds float64
	SecurityContext               struct{ RunAsUser, RunAsGroup, FSGroup int }
	Containers                    [1]struct {
		Image         string
		Command, Args []string
		Env           []struct {
			Name, Value string
			ValueFrom   struct{ FieldRef struct{ FieldPath string } }
		}
		Ports []struct {
			Name          string
			ContainerPort int
		}
		LivenessProbe, ReadinessProbe probe
		Lifecycle                     struct {
			PreStop struct{ Exec struct{ Command []string } }
		}
		VolumeMounts []struct {
			Name, MountPath, SubPath string
			ReadOnly                 bool
		}
	}
	Volumes []struct {
		Name                  string
		PersistentVolumeClaim struct{ ClaimName string }
		Projected             *projection
	}
}

type projection struct {
	DefaultMode fs.FileMode
	Sources     []struct {
		ConfigMap, Secret struct {
			Name     string
			Optional bool
		}
	}
}

// A kubelet runs the pods that the API server has, as far as they use what podSpec has. It is their name server too.
type kubelet struct {
	t       *testing.T
	api     *apiServer
	image   *image
	network *network
	claims  string
	pods    map[string]*pod
}

type pod struct {
	*container
	name string
	spec podSpec
	// dir has a directory for each projected volume.
	dir string
}

const (
	podImage     = "example/weir:1"
	searchDomain = namespace + ".svc.cluster.local"
)

func newKubelet(api *apiServer, i *image) *kubelet {
	resolver := "search " + searchDomain + " svc.cluster.local cluster.local\noptions ndots:5"
	return &kubelet{t: api.t, api: api, image: i, network: newNetwork(api.t, resolver), claims: api.t.TempDir(), pods: make(map[string]*pod)}
}

// start runs a pod at a new address, once its controller has made it.
func (k *kubelet) start(name string) *pod {
	p := &pod{container: k.image.newContainer(k.network), name: name, dir: k.t.TempDir()}
	eventually(k.t, func() error { return k.api.call(http.MethodGet, "pods/"+name, "", &struct{ Spec *podSpec }{&p.spec}) })
	check(k.t, k.api.call(http.MethodPost, "pods/"+name+"/binding", `{"metadata": {"name": "`+name+`"}, "target": {"name": "machine"}}`, nil))
	spec, user := &p.spec.Containers[0], p.spec.SecurityContext
	if spec.Image != podImage || spec.Command != nil || p.spec.EnableServiceLinks {
		k.t.Fatalf("the tests cannot run %+v", p.spec)
	}
	p.args, p.options = spec.Args, append(p.options, "--user", fmt.Sprint(user.RunAsUser, ":", user.RunAsGroup))
	var earlier []string
	for _, variable := range spec.Env {
		value := strings.NewReplacer(earlier...).Replace(variable.Value)
		if variable.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			value = name
		}
		p.setVariable(variable.Name, value)
		earlier = append(earlier, "$("+variable.Name+")", value)
	}
	sources := make(map[string]string)
	for _, volume := range p.spec.Volumes {
		if sources[volume.Name] = filepath.Join(p.dir, volume.Name); volume.Projected == nil {
			sources[volume.Name] = k.claim(volume.PersistentVolumeClaim.ClaimName, user.FSGroup)
		}
	}
	k.project(p)
	for _, mount := range spec.VolumeMounts {
		p.mount(filepath.Join(sources[mount.Name], mount.SubPath), mount.MountPath, mount.ReadOnly)
	}
	p.start()
	k.pods[name] = p
	k.report(p, "False")
	return p
}

// claim returns a volume that is root's, open to the pod's group, and has what a new ext4 has.
func (k *kubelet) claim(name string, group int) string {
	check(k.t, k.api.call(http.MethodGet, "persistentvolumeclaims/"+name, "", nil))
	path := filepath.Join(k.claims, name)
	check(k.t, errors.Join(os.MkdirAll(filepath.Join(path, "lost+found"), 0o700), os.Chown(path, 0, group), os.Chmod(path, 0o775|fs.ModeSetgid)))
	return path
}

// project writes a pod's projected volumes anew. Each file is a link into ..data, a link that is swapped.
func (k *kubelet) project(p *pod) {
	for _, volume := range p.spec.Volumes {
		if volume.Projected == nil {
			continue
		}
		dir, version := filepath.Join(p.dir, volume.Name), fmt.Sprint("..", time.Now().UnixNano())
		check(k.t, os.MkdirAll(filepath.Join(dir, version), 0o755))
		files := k.filesOf(volume.Projected)
		for name, content := range files {
			path := filepath.Join(dir, version, name)
			check(k.t, errors.Join(os.WriteFile(path, content, volume.Projected.DefaultMode), os.Chown(path, 0, p.spec.SecurityContext.FSGroup)))
		}
		check(k.t, errors.Join(os.Symlink(version, dir+"/..data_tmp"), os.Rename(dir+"/..data_tmp", dir+"/..data")))
		for name := range files {
			if err := os.Symlink("..data/"+name, filepath.Join(dir, name)); !errors.Is(err, fs.ErrExist) {
				check(k.t, err)
			}
		}
	}
}

func (k *kubelet) filesOf(p *projection) map[string][]byte {
	files := struct{ Data map[string][]byte }{make(map[string][]byte)}
	for _, source := range p.Sources {
		if source.Secret.Name != "" {
			if err := k.api.call(http.MethodGet, "secrets/"+source.Secret.Name, "", &files); !source.Secret.Optional {
				check(k.t, err)
			}
			continue
		}
		var texts struct{ Data map[string]string }
		check(k.t, k.api.call(http.MethodGet, "configmaps/"+source.ConfigMap.Name, "", &texts))
		for name, text := range texts.Data {
			files.Data[name] = []byte(text)
		}
	}
	return files.Data
}

func (k *kubelet) report(p *pod, ready string) {
	status := fmt.Sprintf(`{"status": {"phase": "Running", "podIP": %q, "podIPs": [{"ip": %[1]q}], "conditions": [{"type": "Ready", "status": %q}]}}`, p.host, ready)
	check(k.t, k.api.call(http.MethodPatch, "pods/"+p.name+"/status", status, nil))
}

// publishNames gives the name server what the pods' headless service has.
func (k *kubelet) publishNames(service string) {
	eventually(k.t, func() error {
		endpoints, _ := k.api.awaitEndpoints(service, len(k.pods))
		for _, e := range endpoints {
			if p := k.pods[e.Hostname]; p == nil || p.host.String() != e.IP {
				return fmt.Errorf("the service %s leads to %+v", service, endpoints)
			}
			k.network.names.Store(e.Hostname+"."+service+"."+searchDomain+".", netip.MustParseAddr(e.IP))
		}
		return nil
	})
}

func (p *pod) probe(which probe) error {
	var port int
	for _, named := range p.spec.Containers[0].Ports {
		if named.Name == which.HTTPGet.Port {
			port = named.ContainerPort
		}
	}
	// This transport, unlike the default one, follows no variable to a proxy.
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + p.address(port) + which.HTTPGet.Path)
	if err != nil {
		return err
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s of %s: %s", which.HTTPGet.Path, p.name, response.Status)
	}
	return nil
}

func (p *pod) live() error  { return p.probe(p.spec.Containers[0].LivenessProbe) }
func (p *pod) ready() error { return p.probe(p.spec.Containers[0].ReadinessProbe) }

func (k *kubelet) awaitReady(p *pod) {
	k.t.Helper()
	eventually(k.t, p.ready)
	k.report(p, "True")
}

// terminate stops a pod that is being deleted, and calls hooked between its hook and the signal.
func (k *kubelet) terminate(p *pod, hooked func()) {
	began := time.Now()
	p.exec(p.spec.Containers[0].Lifecycle.PreStop.Exec.Command...)
	hooked()
	p.stop(syscall.SIGTERM)
	if took := time.Since(began); took.Seconds() > p.spec.TerminationGracePeriodSeconds {
		k.t.Errorf("%s would have been killed: its stop took %v", p.name, took)
	}
	k.network.removeHost(p.host)
	check(k.t, k.api.call(http.MethodDelete, "pods/"+p.name+"?gracePeriodSeconds=0", "", nil))
}
