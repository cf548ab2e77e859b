package engine_test

import "testing"

func TestABodyOfTheWrongShapeIsExplainedInTermsOfJSON(t *testing.T) {
	t.Parallel()
	b := startBroker(t, withStoredUsers)
	for call, cause := range map[string]string{
		`PUT /users/a null`:                                      "it is null",
		`PUT /users/a`:                                           "the body is empty",
		`PUT /users/a {"roles":"r"}`:                             "roles has a JSON string where a list belongs",
		`POST /users null`:                                       "does not begin with [",
		`POST /users [{"name":"a"}`:                              "does not end with ]",
		`POST /users [{"name":"a"}] []`:                          "more than one list of users",
		`POST /users [{"name":"a"} {"name":"b"}]`:                "user 2: ",
		`POST /users [{"name":"a"},{"name":"b","role":"r"}]`:     "user 2: json: unknown field",
		`POST /users [{"name":"a"},{"name":"b","disabled":"1"}]`: "user 2: disabled has a JSON string where true or false belongs",
		`PUT /roles/r {"rules":["read t"]}`:                      "rules has a JSON string where an object belongs",
		`POST /publish {"topic":"t","text":{"on":true}}`:         "text has a JSON object where a string belongs",
		`POST /publish {"topic":"t","content_type":"\u0001"}`:    "content_type: it contains",
		`POST /request {"topic":"t","qos":300}`:                  "JSON: qos has a JSON number 300 where",
	} {
		b.apiWant(call, 400, cause)
	}
	b.apiWant("GET /users", 200, `"users":[]`)
}
