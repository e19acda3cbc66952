package nodes

import (
	"strings"
	"testing"
	"time"
)

func TestRulesCatchWhatTheyForbid(t *testing.T) {
	const version = "v1.34.3"
	at := func(second int64, subject string, aspect Aspect, value string) Entry {
		return Entry{time.Unix(second, 0), subject, aspect, value}
	}
	upgraded := History{at(0, "a", Kubelet, version), at(0, "b", Kubelet, version)}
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
		"an outage after the gate": {append(upgraded, at(1, Workers, Version, version), at(2, "b", Etcd, Down), at(3, "b", Etcd, Up)),
			"but the etcd of b"},
		"a worker first": {History{upgraded[0], at(1, "w", Scheduling, Cordoned)}, "when only"},
	} {
		found := row.history.Violations(version, []string{"a", "b"}, time.Unix(60, 0))
		if (found == nil) != (row.want == "") || !strings.Contains(strings.Join(found, "\n"), row.want) {
			t.Errorf("%s: found %q, want %q", name, found, row.want)
		}
	}
}

func TestGapsAreDivided(t *testing.T) {
	at := func(second int64, kind markKind, node string) mark { return mark{time.Unix(second, 0), kind, node} }
	p := pace{marks: []mark{at(1, jobStarted, "a"), at(10, jobEnded, "a"), at(12, healthChanged, ""), at(14, heartbeat, "a"),
		at(15, heartbeat, "a"), at(15, uncordoned, "a"), at(17, chosen, "b"), at(18, cordoned, "b"),
		at(21, podGone, "b"), at(22, healthChanged, ""), at(22, podGone, "a"), at(22, jobStarted, "b")}}
	want := Gap{"a", "b", 4 * time.Second, 2 * time.Second, 3 * time.Second, 3 * time.Second}
	if got := p.gaps(time.Unix(0, 0)); len(got) != 1 || got[0] != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
