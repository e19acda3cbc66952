package nodes

import (
	"strings"
	"testing"
	"time"

	"capstan.test/e2e/nodes/lab"
)

func TestRulesCatchWhatTheyForbid(t *testing.T) {
	at := func(second int64, subject string, aspect Aspect, value string) Entry {
		return Entry{time.Unix(second, 0), subject, aspect, value}
	}
	upgraded := History{at(0, "a", Kubelet, lab.NewVersion), at(0, "b", Kubelet, lab.NewVersion)}
	for name, row := range map[string]struct {
		history History
		want    string
	}{
		"one after the other": {append(upgraded, at(1, "a", Etcd, Down), at(2, "a", APIServer, Down), at(3, "a", Etcd, Up),
			at(4, "a", APIServer, Up), at(5, "b", Etcd, Down), at(6, "b", Etcd, Up), at(7, "w", Scheduling, Cordoned)), ""},
		"an election":            {History{at(1, "a", Etcd, Down), at(2, "b", Etcd, Unready), at(4, "b", Etcd, Up)}, ""},
		"a peer stays unready":   {History{at(1, "a", Etcd, Down), at(2, "b", Etcd, Unready), at(14, "b", Etcd, Up)}, "two control-plane"},
		"a peer is still coming": {History{at(1, "a", APIServer, Down), at(2, "a", APIServer, Unready), at(3, "b", Etcd, Down)}, "two control-plane"},
		"a worker in an outage":  {append(upgraded, at(1, "b", APIServer, Down), at(2, "w", Upgrader, Running)), "but the API server of b"},
		"an outage after the gate": {append(upgraded, at(1, Workers, Version, lab.NewVersion), at(2, "b", Etcd, Down), at(3, "b", Etcd, Up)),
			"but the etcd of b"},
		"a worker first": {History{upgraded[0], at(1, "w", Scheduling, Cordoned)}, "when only"},
	} {
		found := row.history.Violations([]string{"a", "b"}, time.Unix(60, 0))
		if (found == nil) != (row.want == "") || !strings.Contains(strings.Join(found, "\n"), row.want) {
			t.Errorf("%s: found %q, want %q", name, found, row.want)
		}
	}
}
