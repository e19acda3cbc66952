package nodes

import (
	"fmt"
	"slices"
	"time"

	"capstan.test/e2e/rig"
)

// A member that runs can be unready for this long while its peers elect a leader. That is no outage of its own.
const election = 10 * time.Second

// outage is a time in which a node's etcd member or API server did not serve.
type outage struct {
	Entry
	until time.Time
}

func (o outage) String() string {
	return fmt.Sprintf("the %s of %s was down from %s to %s", o.Aspect, o.Subject, o.At.Format(time.TimeOnly), o.until.Format(time.TimeOnly))
}

func (h History) outages(now time.Time) (outages []outage) {
	for i, e := range h {
		if last := h[:i].Latest(e.Subject, e.Aspect); (e.Value != Down && e.Value != Unready) || last == Down || last == Unready {
			continue
		}
		own := History(rig.Filter(h[i:], func(later Entry) bool { return later.Subject == e.Subject && later.Aspect == e.Aspect }))
		during, o := own.Before(func(later Entry) bool { return later.Value == Up }), outage{e, now}
		if len(during) < len(own) {
			o.until = own[len(during)].At
		}
		if during.Subjects(e.Aspect, Down) != nil || o.until.Sub(o.At) > election {
			outages = append(outages, o)
		}
	}
	return outages
}

// takesNode tells whether work on a node begins with the entry.
func (e Entry) takesNode() bool {
	return e.Value == Cordoned || e.Aspect == Upgrader && e.Value == Running
}

// Violations judges the history of an upgrade to a version, up to now, of a cluster with these control-plane nodes.
func (h History) Violations(version string, controlPlane []string, now time.Time) (found []string) {
	outages := h.outages(now)
	for i, a := range outages {
		for _, b := range outages[i+1:] {
			if a.Subject != b.Subject && b.At.Before(a.until) {
				found = append(found, fmt.Sprintf("two control-plane nodes were down at once: %s, and %s", a, b))
			}
		}
	}

	before := h.Before(func(e Entry) bool {
		return e.takesNode() && !slices.Contains(controlPlane, e.Subject) || e.Subject == Workers && e.Value == version
	})
	if len(before) < len(h) {
		move := h[len(before)]
		for _, o := range rig.Filter(outages, func(o outage) bool { return o.until.After(move.At) }) {
			found = append(found, fmt.Sprintf("the workers began to move (%s), but %s", move, o))
		}
		if upgraded := before.Subjects(Kubelet, version); len(upgraded) < len(controlPlane) {
			found = append(found, fmt.Sprintf("the workers began to move (%s) when only %q were upgraded", move, upgraded))
		}
	}
	return found
}
