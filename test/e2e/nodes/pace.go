package nodes

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"capstan.test/e2e/rig"
)

type markKind int

const (
	jobStarted markKind = iota
	jobEnded
	heartbeat
	healthChanged // of a Machine, a static pod or the store
	uncordoned
	chosen // by Cluster API, in a rollout
	cordoned
	podGone
)

type mark struct {
	at   time.Time
	kind markKind
	node string
}

// pace times what happens between two nodes' Jobs. It watches, since the journal's polling is too coarse for that.
type pace struct {
	lock  sync.Mutex
	seen  map[string]string
	marks []mark
}

// note makes a mark if the value that matters to this kind of mark has changed in the object, and is not "".
func (p *pace) note(kind markKind, node string, object rig.Object, value string) {
	p.lock.Lock()
	defer p.lock.Unlock()
	key := fmt.Sprint(kind, object.UID())
	if value != "" && value != p.seen[key] {
		p.marks = append(p.marks, mark{time.Now(), kind, node})
	}
	p.seen[key] = value
}

// follow watches until cleanup. Each new watch begins with every object as it is.
func follow(t rig.T, api rig.API, kind rig.Kind, handle func(object rig.Object, gone bool)) {
	ctx, cancel := context.WithCancel(context.Background())
	every(t, 200*time.Millisecond, func() {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		if watcher, err := api.Client.Watch(ctx, list, client.InNamespace(api.Namespace)); err == nil {
			for event := range watcher.ResultChan() {
				if object, ok := event.Object.(*unstructured.Unstructured); ok && event.Type != watch.Error {
					handle(object.Object, event.Type == watch.Deleted)
				}
			}
		}
	})
	t.Cleanup(cancel)
}

func (c *Cluster) observePace() *pace {
	p := &pace{seen: map[string]string{}}
	follow(c.T, c.Workload(rig.JobNamespace).API, rig.Job, func(job rig.Object, gone bool) {
		if node := job.Str("spec.template.spec.nodeName"); !isCheck(job) {
			p.note(jobStarted, node, job, "yes")
			p.note(jobEnded, node, job, either(gone || job.Is("Complete") || job.Is("Failed"), "yes", ""))
		}
	})
	follow(c.T, c.Workload("kube-node-lease").API, rig.Lease, func(lease rig.Object, _ bool) {
		p.note(heartbeat, lease.Name(), lease, lease.Str("spec.renewTime"))
	})
	follow(c.T, c.Workload("").API, rig.Node, func(node rig.Object, _ bool) {
		p.note(uncordoned, node.Name(), node, either(node.Bool("spec.unschedulable"), "", "yes"))
		p.note(cordoned, node.Name(), node, either(node.Bool("spec.unschedulable"), "yes", ""))
		p.note(jobEnded, node.Name(), node, node.Str("status.nodeInfo.bootID")) // A reboot's Job does not outlive it.
	})
	follow(c.T, c.Workload("").API, rig.Pod, func(pod rig.Object, gone bool) {
		p.note(podGone, pod.Str("spec.nodeName"), pod, either(gone, "yes", ""))
		if pod.Label("tier") == "control-plane" {
			p.note(healthChanged, "", pod, fmt.Sprint(pod.Is("Ready")))
		}
	})
	follow(c.T, c.Workload("default").API, deployment, func(pods rig.Object, _ bool) {
		p.note(healthChanged, "", pods, either(pods.Name() == "store" && pods.Is("Available"), "yes", ""))
	})
	machines := rig.Machine.GroupKind().WithVersion(rig.CAPI114.APIVersion)
	follow(c.T, c.Management().API, machines, func(machine rig.Object, _ bool) {
		health := machine.Kubelet() + machine.Str("status.nodeInfo.bootID")
		for _, condition := range machine.Items("status.conditions") {
			if strings.HasSuffix(condition.Str("type"), "Healthy") {
				health += condition.Str("status")
			}
		}
		p.note(healthChanged, "", machine, health)
		p.note(chosen, machine.Name(), machine, either(machine.Has(updateInProgress), "yes", ""))
	})
	return p
}

// Gap divides the time from the end of one node's Job to the start of the next node's.
type Gap struct {
	From, To                       string
	Health, Choice, Drain, Capstan time.Duration
}

// Gaps are those of one operation.
type Gaps []Gap

func (p *pace) gaps(since time.Time) (gaps Gaps) {
	p.lock.Lock()
	defer p.lock.Unlock()
	working, ended := "", -1
	for i, m := range p.marks {
		if m.kind == jobEnded && m.node == working && ended < 0 {
			ended = i
		} else if m.kind == jobStarted && m.at.After(since) {
			if ended >= 0 && m.node != working {
				gaps = append(gaps, divide(p.marks[ended], p.marks[ended+1:i], m))
			}
			working, ended = m.node, -1
		}
	}
	return gaps
}

// divide counts as waiting for health the time up to the node's first heartbeat, or to the last change in health.
// The choice lasts from the node's release until Cluster API has marked the next, with any hand-over in it.
func divide(end mark, between []mark, start mark) Gap {
	healthy, beaten := end.at, false
	var released, picked, taken, drained time.Time
	for _, m := range between {
		switch {
		case !taken.IsZero():
			if m.kind == podGone && m.node == start.node {
				drained = m.at
			}
		case m.kind == cordoned && m.node == start.node:
			taken, drained = m.at, m.at
		case m.kind == uncordoned && m.node == end.node:
			released = m.at
		case m.kind == chosen && m.node == start.node:
			picked = m.at
		case m.kind == heartbeat && m.node == end.node && !beaten:
			healthy, beaten = m.at, true
		case m.kind == healthChanged:
			healthy = m.at
		}
	}
	gap := Gap{From: end.node, To: start.node, Health: healthy.Sub(end.at), Drain: drained.Sub(taken)}
	if picked.After(healthy) {
		gap.Choice = min(picked.Sub(healthy), picked.Sub(released))
	}
	gap.Capstan = start.at.Sub(end.at) - gap.Health - gap.Choice - gap.Drain
	return gap
}

func (gaps Gaps) String() (text string) {
	if gaps != nil {
		text = fmt.Sprintf("   %-46s %8s %12s %8s %8s\n", "Seconds from one node's Job to the next", "health", "Cluster API", "drain", "Capstan")
	}
	for _, gap := range gaps {
		text += fmt.Sprintf("     %-44s %8.1f %12.1f %8.1f %8.1f\n", gap.From+" to "+gap.To,
			gap.Health.Seconds(), gap.Choice.Seconds(), gap.Drain.Seconds(), gap.Capstan.Seconds())
	}
	return text
}
