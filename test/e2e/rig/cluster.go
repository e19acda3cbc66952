package rig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ClusterSpec describes a Cluster on the stand-in providers.
type ClusterSpec struct {
	RenewedAt string // under UseKubeadm, the version whose installation renews a node's certificates

	Name         string // default "c"
	Version      string // default "v1.33.1"
	ControlPlane int    // Machines, named <name>-cp-0 and so on; 0 is a hosted control plane
	Workers      []int  // the size of each MachineDeployment: md-0, md-1 ...
	Classless    bool

	// MachineInfrastructure has the class name the control-plane Machines' template, as it does for most providers.
	// CK8sControlPlane refuses what Cluster API then writes, so by default the control-plane template names it.
	MachineInfrastructure bool

	Variable     string // the value of Capstan's variable, as YAML; without one the class does not define it. Classless: of capstan/config
	VariableName string // default "clusterConfig"

	// Edit may change each object before it is created: templates, ClusterClass, Cluster and, without a class, groups.
	Edit func(Object)
}

func (spec ClusterSpec) version() string { return cmp.Or(spec.Version, "v1.33.1") }

// Cluster is a handle on a Cluster. Its methods read live.
type Cluster struct {
	env  *Env
	Name string
}

// Cluster gives a handle on a Cluster that the test has made itself.
func (e *Env) Cluster(name string) *Cluster { return &Cluster{e, name} }

// CreateCluster is ApplyCluster, and waits until the Cluster has settled.
func (e *Env) CreateCluster(spec ClusterSpec) *Cluster {
	e.T.Helper()
	c := e.ApplyCluster(spec)
	c.AwaitSettled(spec.version())
	return c
}

// ApplyCluster creates a Cluster, with its own templates and ClusterClass, all named after it.
func (e *Env) ApplyCluster(spec ClusterSpec) *Cluster {
	e.T.Helper()
	spec.Name, spec.Version = cmp.Or(spec.Name, "c"), spec.version()
	spec.VariableName = cmp.Or(spec.VariableName, "clusterConfig")
	if e.options.OwnReleases {
		e.Cluster(spec.Name).serveOwnReleases()
	}
	objects := e.classlessObjects(spec)
	if !spec.Classless {
		objects = e.topologyObjects(spec)
	}
	for _, object := range objects {
		// Where pending-hooks is the only annotation that Cluster API has seen, it removes that by setting them all to
		// null, without a lock. `kubectl apply` leaves an annotation that prevents this, and so does the rig.
		if object.Str("kind") == ClusterKind.Kind {
			object.Set("metadata.annotations", map[string]any{"example.com/made-by": "the rig"})
			if spec.Classless && spec.Variable != "" {
				object.Map("metadata.annotations")[Config] = spec.Variable
			}
		}
		if spec.Edit != nil {
			spec.Edit(object)
		}
		_, err := e.Create(object)
		Must(e.T, err)
		if object.Str("kind") == ClusterClass.Kind && !e.Management.bare {
			e.Await("the ClusterClass is reconciled", func() bool {
				class := e.Get(ClusterClass, object.Name())
				return class.Is("VariablesReady") && class.Int("status.observedGeneration") > 0
			})
		}
	}
	return e.Cluster(spec.Name)
}

// Object reads the Cluster; nil once it is gone.
func (c *Cluster) Object() Object { return c.env.Get(ClusterKind, c.Name) }

// ControlPlane reads the control plane object, of whatever kind; nil while there is none.
func (c *Cluster) ControlPlane() Object {
	ref := c.Object().Map("spec.controlPlaneRef")
	if ref == nil {
		return nil
	}
	kind := Kind{Group: ControlPlane.Group, Kind: ref.Str("kind")}
	if kind.Kind == ControlPlane.Kind {
		kind = ControlPlane
	}
	return c.env.Get(kind, ref.Str("name"))
}

func (c *Cluster) list(kind Kind, selector ...string) []Object {
	return c.env.List(kind, append(selector, ClusterLabel+"="+c.Name)...)
}

// Deployments lists the MachineDeployments in name order.
func (c *Cluster) Deployments() []Object { return c.list(MachineDeployment) }

// Machines lists all Machines in name order.
func (c *Cluster) Machines() []Object { return c.list(Machine) }

// ControlPlaneMachines lists the control plane's Machines in name order.
func (c *Cluster) ControlPlaneMachines() []Object {
	return c.list(Machine, "cluster.x-k8s.io/control-plane")
}

// Workers lists the MachineDeployments' Machines in name order.
func (c *Cluster) Workers() []Object { return c.list(Machine, DeploymentLabel) }

// UIDs lists the objects' uids.
func UIDs(objects []Object) (uids []string) {
	for _, object := range objects {
		uids = append(uids, object.UID())
	}
	return uids
}

// Annotate sets an annotation of the Cluster, or removes it if value is nil.
func (c *Cluster) Annotate(key string, value any) {
	c.env.T.Helper()
	c.env.Annotate(c.Object(), key, value)
}

// Patch sends a merge patch to the Cluster.
func (c *Cluster) Patch(patch string, args ...any) {
	c.env.T.Helper()
	// Just after an upgrade Cluster API can mark its last hook as pending once more, and then refuses a new version.
	var err error
	c.env.Await("Cluster API is done with the last upgrade", func() bool {
		err = c.env.API.Patch(c.Object(), Parse(patch, args...))
		return err == nil || !strings.Contains(err.Error(), "hook is still blocking")
	})
	Must(c.env.T, err)
}

// SetVersion edits the topology's version.
func (c *Cluster) SetVersion(version string) {
	c.env.T.Helper()
	c.Patch("spec: {topology: {version: %s}}", version)
}

// SetVariable replaces the value of the Cluster's first variable, and in the same edit, unless it is "", the version.
func (c *Cluster) SetVariable(value, version string) {
	c.env.T.Helper()
	topology := c.Object().Map("spec.topology")
	variables := topology.Items("variables")
	variables[0].Set("value", Parse(value))
	c.Patch("spec: {topology: {version: %s, variables: %s}}", cmp.Or(version, topology.Str("version")), JSON(variables))
}

// HookMessage is what Cluster API says of the topology, which includes the message of a hook that holds it.
func (c *Cluster) HookMessage() string {
	return c.Object().Condition("TopologyReconciled").Str("message")
}

// AwaitHeld waits until HookMessage holds every part.
func (c *Cluster) AwaitHeld(parts ...string) {
	c.env.T.Helper()
	c.env.Await("Cluster API reports "+JSON(parts), func() bool { return Mentions(c.HookMessage(), parts...) })
}

// AwaitStatus waits until the object's upgrade status is the given one and its message holds every part.
func (e *Env) AwaitStatus(object Object, status string, parts ...string) (seen Object) {
	e.T.Helper()
	e.Await(fmt.Sprintf("%s %s is %q and says %q", object.Str("kind"), object.Name(), status, parts), func() bool {
		seen = e.Get(object.Kind(), object.Name())
		return seen.Annotation(Status) == status && Mentions(seen.Annotation(Message), parts...)
	})
	return seen
}

// AwaitSettled waits until every group has just its Machines, all ready and at the version in spec and kubelet,
// and Cluster API owes no hook a call.
func (c *Cluster) AwaitSettled(version string) {
	c.env.T.Helper()
	c.env.Await("Cluster "+c.Name+" has settled at "+version, func() bool {
		return c.settled(c.cached, version) && c.settled(c.live, version) // The cache spares the API server most polls.
	})
}

func (c *Cluster) cached() (cluster Object, deployments, machines []Object) {
	own := func(o Object) bool { return o.Label(ClusterLabel) == c.Name }
	return c.env.CachedObject(ClusterKind, c.Name), Filter(c.env.Cached(MachineDeployment), own), Filter(c.env.Cached(Machine), own)
}

func (c *Cluster) live() (cluster Object, deployments, machines []Object) {
	return c.Object(), c.Deployments(), c.Machines()
}

func (c *Cluster) settled(read func() (Object, []Object, []Object), version string) bool {
	cluster, deployments, machines := read()
	if !cluster.Is("ControlPlaneInitialized") || slices.ContainsFunc(machines, func(m Object) bool {
		return !nodeReady(m) || m.Kubelet() != version || m.Str("spec.version") != version
	}) {
		return false
	}
	if cluster.At("spec.topology") != nil && (!cluster.Is("TopologyReconciled") ||
		len(deployments) != len(cluster.Items("spec.topology.workers.machineDeployments")) ||
		strings.TrimSpace(cluster.Annotation("runtime.cluster.x-k8s.io/pending-hooks")) != "") {
		return false
	}
	workers := 0
	for _, deployment := range deployments {
		workers += deployment.Int("spec.replicas")
	}
	controlPlane := len(Filter(machines, Object.IsControlPlane))
	if len(machines) != controlPlane+workers {
		return false
	}
	plane := c.ControlPlane()
	return plane.Str("status.version") == version && plane.Int("spec.replicas") == controlPlane && plane.Int("status.readyReplicas") == controlPlane
}
