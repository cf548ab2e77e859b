package admin

import (
	"encoding/json"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/engine/api"
)

type (
	document struct {
		Paths      map[string]map[string]operation
		Components struct {
			Parameters map[string]parameter
			Schemas    map[string]*schema
		}
	}
	operation struct {
		Summary     string
		Security    []map[string][]string
		Parameters  []parameter
		RequestBody content
		Responses   map[string]content
	}
	parameter struct {
		Ref      string `json:"$ref"`
		Name, In string
	}
	content struct {
		Content map[string]struct{ Schema *schema }
	}
	schema struct {
		Ref                         string `json:"$ref"`
		Type                        string
		Required                    []string
		Properties                  map[string]*schema
		Items, AdditionalProperties *schema
		OneOf                       []*schema
	}
)

func readDescription(t *testing.T) (d document) {
	t.Helper()
	if err := json.Unmarshal(openAPI, &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestTheDescriptionHasTheRoutes(t *testing.T) {
	d, served, described := readDescription(t), map[string][]string{}, map[string][]string{}
	for _, r := range routes {
		var names []string
		for _, name := range r.query {
			names = append(names, "query "+name)
		}
		for _, wildcard := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(r.path, -1) {
			names = append(names, "path "+wildcard[1])
		}
		served[r.method+" "+r.path] = slices.Sorted(slices.Values(names))
	}
	for route, methods := range d.Paths {
		for method, op := range methods {
			var names []string
			for _, p := range op.Parameters {
				if p.Ref != "" {
					p = d.Components.Parameters[path.Base(p.Ref)]
				}
				names = append(names, p.In+" "+p.Name)
			}
			described[strings.ToUpper(method)+" "+route] = slices.Sorted(slices.Values(names))
			for _, status := range []string{"200", "400", "401", "default"} {
				if _, ok := op.Responses[status]; !ok {
					t.Errorf("%s %s has no response %s", method, route, status)
				}
			}
		}
	}
	if diff := cmp.Diff(served, described); diff != "" {
		t.Errorf("routes (-served +described):\n%s", diff)
	}
}

func TestTheDescriptionHasEachRoutesRole(t *testing.T) {
	d := readDescription(t)
	for _, r := range routes {
		want := []map[string][]string{{"token": {r.role.String()}}}
		if got := d.Paths[r.path][strings.ToLower(r.method)].Security; !cmp.Equal(got, want) {
			t.Errorf("the security of %s %s is %v, want %v", r.method, r.path, got, want)
		}
	}
}

func TestEveryReferenceResolves(t *testing.T) {
	var d struct {
		Components map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(openAPI, &d); err != nil {
		t.Fatal(err)
	}
	for _, ref := range regexp.MustCompile(`"#/components/(\w+)/(\w+)"`).FindAllStringSubmatch(string(openAPI), -1) {
		if d.Components[ref[1]][ref[2]] == nil {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
}

// schemaOf returns the schema of a Go type, and adds those of its structs to named.
func schemaOf(t reflect.Type, named map[string]*schema) *schema {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), named)
	case kind == reflect.String, t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[[]byte]():
		return &schema{Type: "string"}
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case kind == reflect.Float64:
		return &schema{Type: "number"}
	case kind == reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem(), named)}
	case kind == reflect.Map:
		return &schema{Type: "object", AdditionalProperties: schemaOf(t.Elem(), named)}
	case kind != reflect.Struct:
		return &schema{Type: "integer"}
	}
	object := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && !field.Anonymous {
			if object.Properties[name] = schemaOf(field.Type, named); options == "" {
				object.Required = append(object.Required, name)
			}
		}
	}
	named[t.Name()] = object
	return &schema{Ref: "#/components/schemas/" + t.Name()}
}

func TestTheSchemasAreTheGoTypes(t *testing.T) {
	d, named := readDescription(t), map[string]*schema{}
	check := func(what string, got content, want ...reflect.Type) {
		var described, wanted []*schema
		for _, goType := range want {
			wanted = append(wanted, schemaOf(goType, named))
		}
		if len(wanted) > 1 {
			wanted = []*schema{{OneOf: wanted}}
		}
		for _, media := range got.Content {
			described = append(described, media.Schema)
		}
		if diff := cmp.Diff(wanted, described); diff != "" {
			t.Errorf("%s (-Go +described):\n%s", what, diff)
		}
	}
	for route, answer := range map[string]reflect.Type{
		"get /status":                          reflect.TypeFor[api.Status](),
		"get /sessions":                        reflect.TypeFor[api.SessionPage](),
		"delete /sessions":                     reflect.TypeFor[api.Deletion](),
		"get /sessions/{client_id}":            reflect.TypeFor[api.Session](),
		"delete /sessions/{client_id}":         reflect.TypeFor[api.Deletion](),
		"get /sessions/{client_id}/why":        reflect.TypeFor[api.Explanation](),
		"post /sessions/{client_id}/kick":      reflect.TypeFor[api.Kicked](),
		"post /sessions/{client_id}/purge":     reflect.TypeFor[api.Purged](),
		"post /sessions/{client_id}/release":   reflect.TypeFor[api.Released](),
		"get /sessions/{client_id}/queue":      reflect.TypeFor[api.QueuePage](),
		"post /kick":                           reflect.TypeFor[api.KickedUser](),
		"get /bans":                            reflect.TypeFor[api.BanPage](),
		"post /bans":                           reflect.TypeFor[api.Banned](),
		"delete /bans/{id}":                    reflect.TypeFor[api.Ban](),
		"get /whoami":                          reflect.TypeFor[api.Token](),
		"get /tokens":                          reflect.TypeFor[api.TokenList](),
		"post /tokens":                         reflect.TypeFor[api.IssuedToken](),
		"delete /tokens/{name}":                reflect.TypeFor[api.Token](),
		"delete /retained":                     reflect.TypeFor[api.DeletedValues](),
		"get /groups":                          reflect.TypeFor[api.GroupPage](),
		"get /users":                           reflect.TypeFor[api.UserPage](),
		"post /users":                          reflect.TypeFor[api.UsersChanged](),
		"get /users/{name}":                    reflect.TypeFor[api.User](),
		"put /users/{name}":                    reflect.TypeFor[api.UsersChanged](),
		"delete /users/{name}":                 reflect.TypeFor[api.DeletedUser](),
		"get /roles":                           reflect.TypeFor[api.RolePage](),
		"get /roles/{name}":                    reflect.TypeFor[api.Role](),
		"put /roles/{name}":                    reflect.TypeFor[api.RoleChanged](),
		"delete /roles/{name}":                 reflect.TypeFor[api.RoleChanged](),
		"get /webhooks":                        reflect.TypeFor[api.WebhookList](),
		"get /webhooks/{name}":                 reflect.TypeFor[api.Webhook](),
		"delete /webhooks/{name}":              reflect.TypeFor[api.WebhookChange](),
		"post /webhooks/{name}/retry":          reflect.TypeFor[api.WebhookChange](),
		"post /webhooks/{name}/skip":           reflect.TypeFor[api.WebhookChange](),
		"post /webhooks/{name}/refused/resend": reflect.TypeFor[api.WebhookChange](),
		"delete /webhooks/{name}/refused":      reflect.TypeFor[api.WebhookChange](),
		"get /webhooks/{name}/refused":         reflect.TypeFor[api.RefusedPage](),
		"get /retained":                        reflect.TypeFor[api.RetainedPage](),
		"get /retained/value":                  reflect.TypeFor[api.Retained](),
		"delete /retained/value":               reflect.TypeFor[api.DeletedValue](),
		"get /disallowed":                      reflect.TypeFor[api.Disallowed](),
		"delete /disallowed":                   reflect.TypeFor[api.Disallowed](),
		"post /request":                        reflect.TypeFor[api.Reply](),
		"get /trace":                           reflect.TypeFor[api.Event](),
		"post /reload":                         reflect.TypeFor[api.Reloaded](),
		"get /cluster":                         reflect.TypeFor[api.Cluster](),
		"post /cluster/drain":                  reflect.TypeFor[api.Drained](),
		"delete /cluster/nodes/{name}":         reflect.TypeFor[api.RemovedNode](),
		"post /compact":                        reflect.TypeFor[api.Compacted](),
	} {
		method, at, _ := strings.Cut(route, " ")
		check(route, d.Paths[at][method].Responses["200"], answer)
	}
	check("the body of a ban", d.Paths["/bans"]["post"].RequestBody, reflect.TypeFor[api.NewBan]())
	check("the body of a token", d.Paths["/tokens"]["post"].RequestBody, reflect.TypeFor[api.NewToken]())
	check("the body of a user", d.Paths["/users/{name}"]["put"].RequestBody, reflect.TypeFor[api.UserChange]())
	check("the body of many users", d.Paths["/users"]["post"].RequestBody, reflect.TypeFor[[]api.UserChange]())
	check("the body of a role", d.Paths["/roles/{name}"]["put"].RequestBody, reflect.TypeFor[api.RoleChange]())
	publish := d.Paths["/publish"]["post"]
	check("the body of a publish", publish.RequestBody, reflect.TypeFor[api.Publication](), reflect.TypeFor[[]api.Publication]())
	check("the answer to a publish", publish.Responses["200"], reflect.TypeFor[api.Published](), reflect.TypeFor[api.PublishedBatch]())
	check("the body of a request", d.Paths["/request"]["post"].RequestBody, reflect.TypeFor[api.Request]())
	schemaOf(reflect.TypeFor[api.Error](), named)
	if diff := cmp.Diff(named, d.Components.Schemas); diff != "" {
		t.Errorf("schemas (-Go +described):\n%s", diff)
	}
}
