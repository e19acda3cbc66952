package rig

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

func callEtcd(t T, url string, request Object) Object {
	t.Helper()
	response, err := HTTP().Post(url, "application/json", strings.NewReader(JSON(request)))
	Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Must(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s: %s", url, response.Status, body)
	}
	return Parse(string(body))
}

// BackUp copies etcd's keys into a new etcd. The function that it returns restarts the API server on that one, which
// takes its objects and its revision back, as a restore does.
func (m *Management) BackUp() (restore func()) {
	const everyKey = "AA=="
	backup := startEtcd(m.owner)
	for _, pair := range callEtcd(m.owner, m.etcd+"/v3/kv/range", Object{"key": everyKey, "range_end": everyKey}).Items("kvs") {
		callEtcd(m.owner, backup+"/v3/kv/put", Object{"key": pair["key"], "value": pair["value"]})
	}
	return func() {
		m.Kill()
		m.argv[slices.Index(m.argv, m.etcd)], m.etcd = backup, backup
		m.Start()
	}
}
