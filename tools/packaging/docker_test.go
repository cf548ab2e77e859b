package packaging

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// A docker plays the engine, for the commands and options that the docs use. Any other fails the test.
type docker struct {
	shell
	image      *image
	network    *network
	volumes    string
	containers map[string]*container
	// published has, for a port of the machine, what returns the address behind it.
	published map[string]func() string
}

func newDocker(t *testing.T, i *image, sources string) *docker {
	return &docker{
		shell: shell{t, sources, []string{pathWith(filepath.Join(i.root, "usr/bin"))}}, image: i, network: newNetwork(t, "options ndots:0"), volumes: t.TempDir(),
		containers: make(map[string]*container), published: make(map[string]func() string),
	}
}

// words splits a simple command as a shell does.
func (s shell) words(line string) []string {
	return strings.Split(strings.TrimSuffix(s.line(`printf '%s\0' `+line), "\x00"), "\x00")
}

// follow runs a recipe, and returns what its last line prints.
func (d *docker) follow(recipe []string) (output string) {
	d.t.Helper()
	for _, line := range recipe {
		switch program, _, _ := strings.Cut(line, " "); program {
		case "cd":
			d.dir = filepath.Join(d.dir, d.words(line)[1])
		case "docker":
			output = d.command(d.words(line)[1:])
		default:
			output = d.line(line)
		}
	}
	return output
}

func (d *docker) command(args []string) string {
	d.t.Helper()
	switch args[0] {
	case "build": // which has been done
	case "run":
		d.runContainer(args[1:])
	case "exec":
		return d.containers[args[1]].exec(args[2:]...)
	case "compose":
		return d.compose(args[1:])
	default:
		d.t.Fatalf("the tests do not know docker %s", args[0])
	}
	return ""
}

func (d *docker) runContainer(args []string) {
	flags := pflag.NewFlagSet("docker run", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.BoolP("detach", "d", false, "")
	name, ports := flags.String("name", "", ""), flags.StringArrayP("publish", "p", nil, "")
	volumes, variables := flags.StringArrayP("volume", "v", nil, ""), flags.StringArrayP("env", "e", nil, "")
	check(d.t, flags.Parse(args))
	if flags.Arg(0) != "weir" {
		d.t.Fatalf("there is no image %s", flags.Arg(0))
	}
	c := d.create(*name, flags.Args()[1:])
	for _, port := range *ports {
		outer, inner, _ := strings.Cut(strings.TrimPrefix(port, "127.0.0.1:"), ":")
		number, err := strconv.Atoi(inner)
		check(d.t, err)
		d.publish(outer, c, number)
	}
	for _, volume := range *volumes {
		parts := strings.Split(volume, ":")
		source := filepath.Join(d.dir, parts[0])
		if !strings.HasPrefix(parts[0], ".") {
			source = d.image.volume(d.t, d.volumes, parts[0], parts[1])
		}
		c.mount(source, parts[1], slices.Contains(parts[2:], "ro"))
	}
	for _, variable := range *variables {
		name, value, _ := strings.Cut(variable, "=")
		c.setVariable(name, value)
	}
	c.start()
	c.awaitHealthy()
}

func (d *docker) create(name string, args []string) *container {
	c := d.image.newContainer(d.network)
	c.args, d.containers[name] = args, c
	return c
}

func (d *docker) publish(outer string, c *container, inner int) {
	if d.published[outer] != nil {
		d.t.Errorf("the port %s is published twice", outer)
	}
	d.published[outer] = func() string { return c.address(inner) }
}

// A project is what the real Compose makes of a file.
type project struct {
	Services map[string]struct {
		Build       struct{ Context, Dockerfile string }
		Command     []string
		Environment map[string]string
		Ports       []struct {
			Target    int
			Published string
		}
		Volumes, Secrets []struct{ Source, Target string }
	}
	Secrets map[string]struct{ File string }
}

func (d *docker) compose(args []string) string {
	if i := slices.Index(args, "exec"); i >= 0 {
		return d.containers[args[i+1]].exec(args[i+2:]...)
	}
	up := slices.Index(args, "up")
	if up < 0 || !slices.Equal(args[up+1:], []string{"-d", "--wait"}) {
		d.t.Fatalf("the tests do not know docker compose %q", args)
	}
	var p project
	if output := d.run("docker-compose", append(args[:up:up], "config", "--format", "json")...); json.Unmarshal([]byte(output), &p) != nil {
		d.t.Fatalf("Compose says:\n%s", output) // which may be a warning
	}
	for name, service := range p.Services {
		if build := service.Build; build.Context != filepath.Join(d.dir, "../..") || filepath.Join(build.Context, build.Dockerfile) != filepath.Join(d.dir, "Dockerfile") {
			d.t.Fatalf("%s is built from %+v", name, build)
		}
		c := d.create(name, service.Command)
		for variable, value := range service.Environment {
			c.setVariable(variable, value)
		}
		for _, port := range service.Ports {
			d.publish(port.Published, c, port.Target)
		}
		for _, volume := range service.Volumes {
			c.mount(d.image.volume(d.t, d.volumes, volume.Source, volume.Target), volume.Target, false)
		}
		for _, secret := range service.Secrets {
			c.mount(p.Secrets[secret.Source].File, secret.Target, true)
		}
		d.start(name)
	}
	for _, c := range d.containers {
		c.awaitHealthy()
	}
	return ""
}

func (d *docker) start(service string) {
	d.network.names.Store(service+".", d.containers[service].host)
	d.containers[service].start()
}
