// The baseline is the least that a Go extension needs for Capstan's gate: Cluster API's runtime server and a
// controller-runtime cache of the kinds that Capstan watches. It reconciles nothing.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	addonsv1 "sigs.k8s.io/cluster-api-addon-provider-helm/api/v1alpha1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimecatalog "sigs.k8s.io/cluster-api/api/runtime/catalog"
	hooksv1 "sigs.k8s.io/cluster-api/api/runtime/hooks/v1alpha1"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/exp/runtime/server"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const byCluster = "cluster"

func must[V any](value V, err error) V {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func metadataOf(apiVersion, kind string) client.Object {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}}
}

func startCache(ctx context.Context) cache.Cache {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, clusterv1.AddToScheme, controlplanev1.AddToScheme,
		runtimev1.AddToScheme, addonsv1.AddToScheme)
	check(builder.AddToScheme(scheme))

	// Each setting spares the baseline time or memory.
	config, secrets, noCopies := ctrl.GetConfigOrDie(), metadataOf("v1", "Secret"), true
	config.DisableCompression = true
	objects := must(cache.New(config, cache.Options{
		Scheme:                       scheme,
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: &noCopies,
		ByObject:                     map[client.Object]cache.ByObject{secrets: {Label: labels.Set{"capstan/copy": "true"}.AsSelector()}},
	}))
	for _, kind := range []client.Object{&clusterv1.Cluster{}, &clusterv1.ClusterClass{}, &clusterv1.MachineDeployment{},
		&controlplanev1.KubeadmControlPlane{}, &runtimev1.ExtensionConfig{}, &addonsv1.HelmChartProxy{}, &addonsv1.HelmReleaseProxy{},
		secrets, metadataOf("v1", "ConfigMap"), metadataOf("apiextensions.k8s.io/v1", "CustomResourceDefinition")} {
		must(objects.GetInformer(ctx, kind))
	}
	check(objects.IndexField(ctx, &clusterv1.Machine{}, byCluster, func(machine client.Object) []string {
		return []string{machine.(*clusterv1.Machine).Spec.ClusterName}
	}))
	go func() { check(objects.Start(ctx)) }()
	objects.WaitForCacheSync(ctx)
	return objects
}

type gate struct{ objects client.Reader }

// reasonToHold is empty when the gate is open.
func (g gate) reasonToHold(ctx context.Context, key client.ObjectKey, target string) (string, error) {
	wanted, err := version.ParseGeneric(target)
	if err != nil {
		return "", err
	}
	var cluster clusterv1.Cluster
	if err := g.objects.Get(ctx, key, &cluster); err != nil {
		return "", err
	}
	var plane controlplanev1.KubeadmControlPlane
	if err := g.objects.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}, &plane); err != nil {
		return "", err
	}
	var all clusterv1.MachineList
	if err := g.objects.List(ctx, &all, client.InNamespace(key.Namespace), client.MatchingFields{byCluster: key.Name}); err != nil {
		return "", err
	}

	var machines []*clusterv1.Machine
	for i := range all.Items {
		if _, ofControlPlane := all.Items[i].Labels[clusterv1.MachineControlPlaneLabel]; ofControlPlane {
			machines = append(machines, &all.Items[i])
		}
	}
	if plane.Annotations["capstan/hand-over"] != "" || plane.Spec.Replicas == nil || len(machines) < max(1, int(*plane.Spec.Replicas)) {
		return "waiting for the control plane", nil
	}
	slices.SortFunc(machines, func(a, b *clusterv1.Machine) int { return strings.Compare(a.Name, b.Name) })
	for _, machine := range machines {
		if machine.Annotations["capstan/claim"] != "" || !readyAt(machine, wanted) {
			return fmt.Sprintf("waiting for control-plane Machine %s to be ready at %s", machine.Name, target), nil
		}
	}
	return "", nil
}

func readyAt(machine *clusterv1.Machine, wanted *version.Version) bool {
	if machine.Status.NodeInfo == nil || !meta.IsStatusConditionTrue(machine.Status.Conditions, clusterv1.MachineNodeReadyCondition) {
		return false
	}
	kubelet, err := version.ParseGeneric(machine.Status.NodeInfo.KubeletVersion)
	return err == nil && kubelet.AtLeast(wanted)
}

func (g gate) afterControlPlaneUpgrade(ctx context.Context, request *hooksv1.AfterControlPlaneUpgradeRequest, response *hooksv1.AfterControlPlaneUpgradeResponse) {
	reason, err := g.reasonToHold(ctx, client.ObjectKeyFromObject(&request.Cluster), request.KubernetesVersion)
	response.Status, response.Message = hooksv1.ResponseStatusSuccess, reason
	if err != nil {
		response.Status, response.Message = hooksv1.ResponseStatusFailure, err.Error()
	} else if reason != "" {
		response.RetryAfterSeconds = 3
	}
}

func main() {
	port := flag.Int("webhook-port", 9443, "the port of the hooks, on loopback")
	certDir := flag.String("webhook-cert-dir", "", "holds tls.crt and tls.key")
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	ctx := ctrl.SetupSignalHandler()

	catalog := runtimecatalog.New()
	check(hooksv1.AddToCatalog(catalog))
	hooks := must(server.New(server.Options{Catalog: catalog, Host: "127.0.0.1", Port: *port, CertDir: *certDir}))
	check(hooks.AddExtensionHandler(server.ExtensionHandler{Hook: hooksv1.AfterControlPlaneUpgrade,
		Name: "after-control-plane-upgrade", HandlerFunc: gate{startCache(ctx)}.afterControlPlaneUpgrade}))
	// The benchmark asks for this to see the least memory that the cache can live in.
	hooks.Register("/shrink", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { debug.FreeOSMemory() }))
	log.Print("synced")
	check(hooks.Start(ctx))
}
