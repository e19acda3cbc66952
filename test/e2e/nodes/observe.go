package nodes

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

const updateInProgress = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress"

// every repeats an observation until cleanup.
func every(t rig.T, pause time.Duration, observe func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			observe()
			select {
			case <-stopping:
				return
			case <-time.After(pause):
			}
		}
	}()
	t.Cleanup(func() {
		close(stopping)
		<-stopped
	})
}

// It sends no credential and reads only health and versions, so it need not know each cluster's CA.
var prober = &http.Client{Timeout: 5 * time.Second,
	Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func get(url string) (body string, err error) {
	response, err := prober.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	return string(text), err
}

func health(url string) string {
	switch _, err := get(url); {
	case err == nil:
		return Up
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.EHOSTUNREACH):
		return Down
	}
	return Unready
}

// observeHealth asks each etcd member and each API server itself, past the load balancer.
func (c *Cluster) observeHealth() {
	for _, node := range c.nodes(true) {
		for aspect, url := range map[Aspect]string{Etcd: "http://%s:2381/health", APIServer: "https://%s:6443/readyz"} {
			c.note(node.Name, aspect, health(fmt.Sprintf(url, node.Address)))
			every(c.T, time.Second, func() { c.note(node.Name, aspect, health(fmt.Sprintf(url, node.Address))) })
		}
	}
}

func (c *Cluster) nodes(controlPlane bool) []*lab.Node {
	return rig.Filter(c.Network.Nodes(), func(node *lab.Node) bool { return node.ControlPlane == controlPlane })
}

func either(condition bool, then, otherwise string) string {
	if condition {
		return then
	}
	return otherwise
}

// observeWorkload skips a turn when the API server is away. It reads the addon last and notes it first, so that
// what followed the addon is never noted before it.
func (c *Cluster) observeWorkload() {
	nodes, err1 := c.Workload("").API.List(rig.Node)
	jobs, err2 := c.Workload(rig.JobNamespace).API.List(rig.Job)
	pods, err3 := c.Workload("").API.List(rig.Pod, "app in (network, shop)")
	releases, err4 := c.Workload("kube-system").API.List(rig.Secret, "owner=helm", "name=network")
	if errors.Join(err1, err2, err3, err4) != nil {
		return
	}
	if len(releases) > 0 {
		revision := func(release rig.Object) int { number, _ := strconv.Atoi(release.Label("version")); return number }
		newest := slices.MaxFunc(releases, func(a, b rig.Object) int { return revision(a) - revision(b) })
		c.note(Addon, Release, "revision "+newest.Label("version")+" "+newest.Label("status"))
	}
	c.notePods(rig.Filter(pods, func(pod rig.Object) bool { return !pod.Deleting() }))
	for _, node := range nodes {
		c.note(node.Name(), Readiness, either(node.Is("Ready"), Ready, NotReady))
		c.note(node.Name(), Kubelet, node.Kubelet())
		c.note(node.Name(), Scheduling, either(node.Bool("spec.unschedulable"), Cordoned, Open))
		c.note(node.Name(), Boot, node.Str("status.nodeInfo.bootID"))
		c.note(node.Name(), Check, jobOn(node, rig.Filter(jobs, isCheck)))
		c.note(node.Name(), Upgrader, jobOn(node, slices.DeleteFunc(slices.Clone(jobs), isCheck)))
	}
}

func (c *Cluster) notePods(pods []rig.Object) {
	var versions []string
	ready := 0
	for _, pod := range pods {
		if pod.Label("app") == "network" {
			versions = append(versions, pod.Label("version"))
		} else if pod.Is("Ready") {
			ready++
		}
	}
	slices.Sort(versions)
	if versions != nil {
		c.note(Addon, Pods, strings.Join(slices.Compact(versions), " and "))
	}
	if len(pods) > len(versions) || c.History().Latest(Application, Pods) != "" {
		c.note(Application, Pods, fmt.Sprint(ready, " ready"))
	}
}

func isCheck(job rig.Object) bool { return strings.HasPrefix(job.Name(), "check-") }

func jobOn(node rig.Object, jobs []rig.Object) string {
	state := Gone
	for _, job := range rig.Filter(jobs, func(job rig.Object) bool { return job.Str("spec.template.spec.nodeName") == node.Name() }) {
		if job.Is("Failed") {
			state = Failed
		} else if !job.Is("Complete") {
			return Running
		}
	}
	return state
}

func (c *Cluster) observeControlPlane() {
	if plane, err := c.Management().API.Get(rig.KubeadmControlPlane, "control-plane"); err == nil {
		if plane.Has(rig.Paused) {
			c.note(ControlPlane, Way, HandOver)
		}
		c.note(ControlPlane, Version, plane.Str("spec.version"))
	}
}

func (c *Cluster) observeMachines() {
	api := c.Management().API
	if workers, err := api.Get(rig.MachineDeployment, "worker"); err == nil {
		c.note(Workers, Version, workers.Str("spec.template.spec.version"))
	}
	machines, _ := api.List(rig.Machine, "cluster.x-k8s.io/control-plane")
	if slices.ContainsFunc(machines, func(m rig.Object) bool { return m.Has(updateInProgress) }) {
		c.note(ControlPlane, Way, Rollout)
	}
}
