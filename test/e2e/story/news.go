package story

import (
	"strings"

	"capstan.test/e2e/rig"
)

// newsreader turns the recorder's changes into lines, as they happen.
type newsreader struct {
	teller
	read int
}

// until reads the news up to and including the change that ends a chapter.
func (n *newsreader) until(what string, ends func(rig.Change) bool) {
	n.Await(what, func() bool {
		for _, change := range n.Since(n.read) {
			n.read++
			if line := n.describe(change); line != "" {
				n.say("%s  %s", change.Seen.Format("15:04:05"), line)
			}
			if ends(change) {
				return true
			}
		}
		return false
	})
}

func (n *newsreader) describe(c rig.Change) string {
	const templateVersion = "spec.template.spec.version"
	name := c.New.Name()
	switch kind := c.New.Str("kind"); {
	case kind == rig.Machine.Kind:
		return n.describeMachine(c)
	case c.Gained(rig.HandOver):
		return "the control plane is paused, to hand it the new version"
	case c.Old.Has(rig.HandOver) && !c.New.Has(rig.HandOver):
		return "the control plane runs again, at " + c.New.Str("spec.version")
	case kind == rig.MachineDeployment.Kind && c.Old.Str(templateVersion) != c.New.Str(templateVersion):
		return "Cluster API moves " + name + " to " + c.New.Str(templateVersion)
	}
	return ""
}

func (n *newsreader) describeMachine(c rig.Change) string {
	name := c.New.Name()
	switch {
	case c.Gone:
		return name + " (" + c.New.Kubelet() + ") is gone"
	case c.Gained(rig.UpgradeTo):
		return name + " refreshes to " + c.New.Annotation(rig.UpgradeTo)
	case c.Old.Has(rig.Claim) && !c.New.Has(rig.Claim):
		return name + " is ready at " + c.New.Kubelet() + "; the workers run " + n.workerVersions()
	case !c.New.IsControlPlane() && c.Old.Kubelet() == "" && c.New.Kubelet() != "":
		return name + " joins at " + c.New.Kubelet()
	}
	return ""
}

func (n *newsreader) workerVersions() string {
	var versions []string
	for _, machine := range n.Cached(rig.Machine) {
		if !machine.IsControlPlane() {
			versions = append(versions, machine.Kubelet())
		}
	}
	return strings.Join(versions, ", ")
}
