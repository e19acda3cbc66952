package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
	"capstan.test/e2e/story"
)

// Cluster API 1.10 serves v1beta1 alone, and refuses a discovery that lists a hook it does not know.
func TestDemoTopologyStoryOnClusterAPI110(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{Management: rig.StartManagement(t, rig.CAPI110), Args: []string{"--in-place-hooks"}})
	story.Topology(e, t.Output())

	var hooks []string
	for _, handler := range e.Get(rig.ExtensionConfig, e.Namespace).Items("status.handlers") {
		hooks = append(hooks, handler.Str("requestHook.hook"))
	}
	if !slices.Contains(hooks, "BeforeClusterUpgrade") || slices.Contains(hooks, "BeforeControlPlaneUpgrade") || slices.Contains(hooks, "UpdateMachine") {
		t.Errorf("Cluster API 1.10 discovered %q", hooks)
	}
}
