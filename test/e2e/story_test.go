package e2e

import (
	"testing"

	"capstan.test/e2e/rig"
	"capstan.test/e2e/story"
)

func TestDemoTopologyStory(t *testing.T) {
	t.Parallel()
	story.Topology(rig.New(t, rig.Options{}), t.Output())
}

func TestDemoAnnotationStory(t *testing.T) {
	t.Parallel()
	story.Annotation(rig.New(t, rig.Options{}), t.Output())
}
