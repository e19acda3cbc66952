// Package e2e tests the built binary among real Cluster API components. See docs/testing.md.
package e2e

import (
	"testing"

	"capstan.test/e2e/rig"
)

func TestMain(m *testing.M) {
	rig.Main(func(rig.T) int { return m.Run() })
}
