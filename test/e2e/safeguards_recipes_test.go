package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

func TestSafeguardsPageShowsEachRecipe(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(rig.Repository("docs/safeguards.md"))
	rig.Must(t, err)
	for _, name := range []string{"night-window", "ceph", "longhorn", "etcd-backup", "sign-off"} {
		_, text, _ := strings.Cut(exampleText(t, "safeguards/"+name+".yaml"), "\n") // The first line is a comment.
		if !rig.Mentions(string(page), "```yaml\n"+text+"```\n", "(../examples/safeguards/"+name+".yaml)") {
			t.Errorf("docs/safeguards.md does not show and link %s.yaml as it is", name)
		}
		validateExpect(t, validateText(t, rig.JSON(rig.Object{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster",
			"metadata": rig.Object{"name": "prod", "annotations": rig.Object{rig.Config: text}}})), 0)
	}
}

// The recipe's script, with the real kubectl and the permissions of longhorn-access.yaml.
func TestRecipeForLonghornWaitsForEveryVolume(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	kind := rig.Kind{Group: "longhorn.io", Version: "v1beta2", Kind: "Volume"}
	longhorn, idle := applyKind(e, kind, "longhorn-system", "idle")
	_, busy := applyKind(e, kind, "longhorn-system", "busy")
	longhorn.PatchStatus(idle, "{state: detached, robustness: unknown}")
	longhorn.PatchStatus(busy, "{state: attached, robustness: degraded}")

	job, dir := recipe(t, "longhorn").Items("checks")[0].Map("job"), rig.TempDir(t)
	account := "system:serviceaccount:" + rig.JobNamespace + ":" + job.Str("serviceAccountName")
	kubeconfig := strings.Replace(rig.AdminKubeconfig(e.WorkloadServer.URL, rig.JobNamespace, "admin"), "user: {", "user: {as: '"+account+"', ", 1)
	script := "sleep() { command sleep 0.2; }\n" + job.At("args").([]any)[0].(string)
	check := rig.StartProcess(t, filepath.Join(dir, "log"), []string{"KUBECONFIG=" + rig.WriteFile(t, dir, "kubeconfig", kubeconfig),
		"KUBECACHEDIR=" + dir, "PATH=" + filepath.Dir(rig.Tool(t, "kubectl")) + ":" + os.Getenv("PATH")}, "sh", "-c", script)
	awaitTwice := func(part string) {
		t.Helper()
		e.Await("the script has said twice: "+part, func() bool { return strings.Count(check.Log(), part) >= 2 || !check.Running() })
		if !check.Running() {
			t.Fatalf("the script has ended:\n%s", check.Log())
		}
	}

	awaitTwice("Forbidden")
	e.Workload.Apply(exampleText(t, "safeguards/longhorn-access.yaml"))
	awaitTwice("degraded")
	longhorn.PatchStatus(busy, "{state: detached, robustness: faulted}")
	awaitTwice("faulted")
	longhorn.PatchStatus(busy, "{state: attached, robustness: healthy}")
	if code := check.Wait(rig.Patience); code != 0 {
		t.Errorf("the script ended with %d:\n%s", code, check.Log())
	}
}
