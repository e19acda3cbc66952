package main

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"capstan.test/e2e/rig"
)

const (
	crowdOwner = "shared"
	leastCrowd = 100    // more than may own a ConfigMap
	mostCrowd  = 99_999 // for names of one length
)

func member(i int) string { return fmt.Sprintf("edge-%05d", i) }

// crowd is a fleet in one namespace and on one ConfigMap. Its Clusters are copies of the first.
type crowd struct {
	*management
	in       rig.Scope
	size     int
	original []entry // what the first Cluster has, when settled
	shared   []entry // the ConfigMap
}

func newCrowd(t rig.T) *crowd {
	c := &crowd{management: newManagement(t)}
	c.in = c.Management.In(t, "crowd")
	c.seed(c.in, map[string]string{member(0): crowdOwner})
	ofFirst := func(e entry) bool { return e.has(member(0)) }
	c.original = rig.Filter(c.stored(c.in.Namespace), ofFirst)
	for i, e := range c.original {
		if *slim && (e.is(rig.Machine) || e.is(rig.MachineDeployment) || e.is(kubeadm)) {
			object := e.object()
			delete(object.Map("metadata"), "managedFields")
			c.original[i] = e.holding(object)
		}
	}

	// Capstan itself marks the ConfigMap as one that too many share.
	for i := range leastCrowd {
		c.put(c.copyFor(i))
	}
	c.awaitServerIdle()
	capstan := c.startCapstan("")
	defer capstan.Stop()
	capstan.awaitSettled(leastCrowd)
	c.Await("no Cluster owns the ConfigMap", func() bool { return c.in.Get(rig.ConfigMap, crowdOwner+"-addons").Owner(rig.ClusterKind) == "" })
	c.shared = rig.Filter(c.stored(c.in.Namespace), func(e entry) bool { return e.has("/" + crowdOwner + "-addons") })
	return c
}

// resetTo makes the crowd that large, and undoes every edit. No Capstan may be running.
func (c *crowd) resetTo(size int) {
	progress("writing a crowd of %d clusters", size)
	c.size = size
	c.whileServerIsDown(func() {
		c.put(numbered(c.shared, 0))
		for i := range size {
			c.put(c.copyFor(i))
		}
	})
}

func hash(text string, digits int) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:digits]
}

var revisionLine = regexp.MustCompile(`# capstan revision ([0-9a-f]+)\\n`)

// copyFor also renews the two hashes in a HelmChartProxy that depend on the Cluster's name: the end of its own name,
// and its revision. If Capstan came to make them otherwise, it would write to the crowd at its start, and fail the run.
func (c *crowd) copyFor(i int) []entry {
	entries := numbered(renamed(c.original, member(0), member(i)), i)
	for _, e := range rig.Filter(entries, func(e entry) bool { return e.is(rig.HelmChartProxy) }) {
		proxy := e.object()
		stem := proxy.Name()[:strings.LastIndex(proxy.Name(), "-")+1]
		entries = renamed(entries, proxy.Name(), stem+hash(member(i)+"/"+proxy.Label("capstan/addon"), len(proxy.Name())-len(stem)))

		applied := proxy.Annotation("capstan/applied")
		line := revisionLine.FindStringSubmatch(applied)
		if line == nil {
			c.T.Fatalf("%s has no revision", proxy.Name())
		}
		entries = renamed(entries, line[1], hash(strings.Replace(applied, line[0], "", 1), len(line[1])))
	}
	return entries
}
