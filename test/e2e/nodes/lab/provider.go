package lab

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	"capstan.test/e2e/rig"
)

// The infrastructure provider's kinds. Each has a Template kind too.
var (
	ClusterKind = rig.InfraCluster.GroupVersion().WithKind("LabCluster")
	MachineKind = rig.InfraMachine.GroupVersion().WithKind("LabMachine")
)

// Provide is the infrastructure provider for the one Cluster in a namespace, until stop is called or cleanup. It
// boots a node for each Machine and never removes one, since no Machine is meant to go.
func (n *Network) Provide(api rig.API) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan error)
	go func() {
		for {
			err := errors.Join(provision(api, ClusterKind, n.provisionCluster), provision(api, MachineKind, n.provisionMachine))
			select {
			case <-stopping:
				stopped <- err
				return
			case <-time.After(2 * time.Second):
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(stopping)
		if err := <-stopped; err != nil && n.t.Failed() {
			n.t.Logf("the infrastructure provider: %v", err)
		}
	})
	n.t.Cleanup(stop)
	return stop
}

// provision takes a step for each object that is not ready. A step that returns a spec has made it so.
func provision(api rig.API, kind rig.Kind, step func(rig.API, rig.Object) (spec rig.Object, err error)) error {
	objects, err := api.List(kind)
	if err != nil {
		return err
	}
	for _, object := range rig.Filter(objects, func(o rig.Object) bool { return !o.Bool("status.ready") }) {
		spec, failure := step(api, object)
		if spec != nil {
			failure = api.Patch(object, rig.Object{"spec": spec})
		}
		if spec != nil && failure == nil {
			failure = api.PatchStatus(object, rig.Object{"ready": true})
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (n *Network) provisionCluster(rig.API, rig.Object) (rig.Object, error) {
	return rig.Parse("controlPlaneEndpoint: {host: %s, port: 6443}", n.Endpoint()), nil
}

func (n *Network) provisionMachine(api rig.API, infra rig.Object) (rig.Object, error) {
	name := infra.Owner(rig.Machine)
	if name == "" {
		return nil, nil
	}
	if n.Node(name) == nil {
		machine, err := api.Get(rig.Machine, name)
		if err != nil || machine.Str("spec.bootstrap.dataSecretName") == "" {
			return nil, err
		}
		cloudConfig, err := SecretValue(api, machine.Str("spec.bootstrap.dataSecretName"))
		if err != nil {
			return nil, err
		}
		if err := n.addNode(name, machine.IsControlPlane(), asScript(rig.Parse(cloudConfig))); err != nil {
			return nil, err
		}
	}
	// Once a Machine has its Node, KubeadmControlPlane removes an etcd member that has yet to start. Up to 1.30,
	// kubeadm registers the Node first.
	if !n.Node(name).hasJoined() {
		return nil, nil
	}
	return rig.Object{"providerID": "lab://" + name}, nil
}

// SecretValue reads a Secret in Cluster API's form: bootstrap data or a kubeconfig.
func SecretValue(api rig.API, name string) (string, error) {
	secret, err := api.Get(rig.Secret, name)
	if secret == nil || err != nil {
		return "", cmp.Or(err, fmt.Errorf("there is no Secret %s", name))
	}
	value, err := base64.StdEncoding.DecodeString(secret.Str("data.value"))
	return string(value), err
}

// asScript translates the two parts of a cloud-config that the kubeadm bootstrap provider fills.
func asScript(cloudConfig rig.Object) string {
	var script strings.Builder
	for _, file := range cloudConfig.Items("write_files") {
		fmt.Fprintf(&script, "mkdir -p %s\necho %s | base64 -d | install -m %s /dev/stdin %s\n", path.Dir(file.Str("path")),
			base64.StdEncoding.EncodeToString([]byte(file.Str("content"))), cmp.Or(file.Str("permissions"), "0644"), file.Str("path"))
	}
	commands, _ := cloudConfig.At("runcmd").([]any)
	for _, command := range commands {
		fmt.Fprintln(&script, command)
	}
	return script.String()
}
