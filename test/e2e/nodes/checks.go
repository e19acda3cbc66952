package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

// addCheck takes effect with the next edit of the variable.
func (c *Cluster) addCheck(check rig.Object) {
	checks, _ := c.value.At("upgrade.checks").([]any)
	c.value.Set("upgrade.checks", append(checks, check))
}

// requireBackup adds the manual's recipe, with the image that etcd runs. Call verify after the upgrade.
func (c *Cluster) requireBackup() (verify func() (keys int)) {
	const witness = "written-just-before-the-upgrade"
	c.Workload("default").ApplyConfigMap(witness, nil)

	check := rig.Parse(c.source("../../../examples/safeguards/etcd-backup.yaml")).Items("upgrade.checks")[0]
	check.Set("job.image", c.Workload("kube-system").List(rig.Pod, "component=etcd")[0].Items("spec.containers")[0].Str("image"))
	c.addCheck(check)
	args := check.At("job.args").([]any)

	return func() int {
		snapshot := c.onlyBackup(strings.TrimPrefix(args[len(args)-1].(string), "/host"))
		content, err := os.ReadFile(snapshot)
		rig.Must(c.T, err)
		if !strings.Contains(string(content), "/registry/configmaps/default/"+witness) {
			c.T.Errorf("the backup lacks the ConfigMap %s", witness)
		}
		// Only a restore compares the snapshot with its hash.
		rig.Command(c.T, "", nil, lab.Etcdutl(), "snapshot", "restore", snapshot, "--data-dir", filepath.Join(rig.TempDir(c.T), "etcd")).OK(c.T)
		return rig.Parse(rig.Command(c.T, "", nil, lab.Etcdutl(), "snapshot", "status", snapshot, "--write-out=json").OK(c.T)).Int("totalKey")
	}
}

// onlyBackup finds the file on the one node that has it, written before any node was taken.
func (c *Cluster) onlyBackup(path string) string {
	var found []string
	h := c.History().Since(c.began)
	taken := h[slices.IndexFunc(h, Entry.takesNode)]
	for _, node := range c.nodes(true) {
		if file, err := os.Stat(node.Written(path)); err == nil {
			found = append(found, node.Written(path))
			if file.ModTime().After(taken.At) {
				c.T.Errorf("the backup was written at %s, after %s", file.ModTime().Format(time.TimeOnly), taken)
			}
		}
	}
	if len(found) != 1 {
		c.T.Fatalf("want one backup, found %q", found)
	}
	return found[0]
}

// requireStore starts a Deployment on two workers that nothing but a check protects.
func (c *Cluster) requireStore() {
	c.Workload("default").Apply(c.source("manifests/store.yaml"))
	every(c.T, time.Second, func() {
		if store, err := c.Workload("default").API.Get(deployment, "store"); err == nil {
			c.note(Store, Pods, fmt.Sprint(store.Int("status.availableReplicas"), " available"))
		}
	})
	c.Await("the store is available", func(h History) bool { return h.Latest(Store, Pods) == "2 available" })
	c.addCheck(rig.Parse(`{name: store, when: [beforeMachine], expect: {condition: Available},
		object: {apiVersion: apps/v1, kind: Deployment, namespace: default, name: store}}`))
}

func (c *Cluster) expectStoreKept() {
	h := c.History().Since(c.began)
	if h.Subjects(Pods, "1 available") == nil {
		c.T.Errorf("no pod of the store was evicted, so its check was not tried")
	}
	if h.Subjects(Pods, "0 available") != nil {
		c.T.Errorf("a worker was taken before the store had recovered from the last")
	}
}
