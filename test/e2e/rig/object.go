package rig

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Kind names a kind. Cluster API's own have no version here: each management cluster fills in the one it stores.
type Kind = schema.GroupVersionKind

var (
	ConfigMap = Kind{Version: "v1", Kind: "ConfigMap"}
	Event     = Kind{Version: "v1", Kind: "Event"}
	Namespace = Kind{Version: "v1", Kind: "Namespace"}
	Node      = Kind{Version: "v1", Kind: "Node"}
	Pod       = Kind{Version: "v1", Kind: "Pod"}
	Secret    = Kind{Version: "v1", Kind: "Secret"}
	CRD       = Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

	ClusterKind       = Kind{Group: "cluster.x-k8s.io", Kind: "Cluster"}
	ClusterClass      = Kind{Group: "cluster.x-k8s.io", Kind: "ClusterClass"}
	Machine           = Kind{Group: "cluster.x-k8s.io", Kind: "Machine"}
	MachineSet        = Kind{Group: "cluster.x-k8s.io", Kind: "MachineSet"}
	MachineDeployment = Kind{Group: "cluster.x-k8s.io", Kind: "MachineDeployment"}
	ExtensionConfig   = Kind{Group: "runtime.cluster.x-k8s.io", Version: "v1alpha1", Kind: "ExtensionConfig"}
	HelmChartProxy    = Kind{Group: "addons.cluster.x-k8s.io", Version: "v1alpha1", Kind: "HelmChartProxy"}
	HelmReleaseProxy  = Kind{Group: "addons.cluster.x-k8s.io", Version: "v1alpha1", Kind: "HelmReleaseProxy"}
)

// Object is a Kubernetes object, or any JSON object. Reading what is absent, from nil too, gives the zero value.
type Object map[string]any

// Parse reads one YAML or JSON document. With args, text is a format.
func Parse(text string, args ...any) Object {
	text = format(text, args)
	var object map[string]any
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		panic(fmt.Sprintf("%v in:\n%s", err, text))
	}
	return object
}

var documentMarker = regexp.MustCompile(`(?m)^---\s*$`)

// ParseAll reads every document.
func ParseAll(text string) (objects []Object) {
	for _, document := range documentMarker.Split(text, -1) {
		if object := Parse(document); len(object) > 0 {
			objects = append(objects, object)
		}
	}
	return objects
}

// JSON gives a value as one line, which is also YAML.
func JSON(value any) string { return string(sure(json.Marshal(value))) }

// At returns the value at a dotted path.
func (o Object) At(path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o, strings.Split(path, ".")...)
	return value
}

// Set sets the value at a dotted path.
func (o Object) Set(path string, value any) {
	sure(0, unstructured.SetNestedField(o, Parse(`{"value": %s}`, JSON(value))["value"], strings.Split(path, ".")...))
}

func as[V any](value any) V {
	typed, _ := value.(V)
	return typed
}

func (o Object) Str(path string) string { return as[string](o.At(path)) }
func (o Object) Int(path string) int    { return int(as[int64](o.At(path))) }
func (o Object) Bool(path string) bool  { return as[bool](o.At(path)) }
func (o Object) Map(path string) Object { return as[map[string]any](o.At(path)) }

// Items returns the objects of the list at a dotted path.
func (o Object) Items(path string) (items []Object) {
	for _, item := range as[[]any](o.At(path)) {
		items = append(items, as[map[string]any](item))
	}
	return items
}

func (o Object) Kind() Kind        { return o.unstructured().GroupVersionKind() }
func (o Object) Name() string      { return o.Str("metadata.name") }
func (o Object) Namespace() string { return o.Str("metadata.namespace") }
func (o Object) UID() string       { return o.Str("metadata.uid") }
func (o Object) Deleting() bool    { return o.At("metadata.deletionTimestamp") != nil }

func (o Object) Label(key string) string      { return as[string](o.Map("metadata.labels")[key]) }
func (o Object) Annotation(key string) string { return as[string](o.Map("metadata.annotations")[key]) }

// Has tells whether the annotation is there, even if empty.
func (o Object) Has(key string) bool { return o.Map("metadata.annotations")[key] != nil }

// Condition returns the condition of that type, or nil.
func (o Object) Condition(name string) Object {
	for _, condition := range append(o.Items("status.v1beta2.conditions"), o.Items("status.conditions")...) {
		if condition.Str("type") == name {
			return condition
		}
	}
	return nil
}

// Is tells whether the condition is True.
func (o Object) Is(condition string) bool { return o.Condition(condition).Str("status") == "True" }

// Kubelet is the kubelet version that a Machine or a Node reports.
func (o Object) Kubelet() string { return o.Str("status.nodeInfo.kubeletVersion") }

// IsControlPlane tells a control-plane Machine from a worker.
func (o Object) IsControlPlane() bool {
	return o.Map("metadata.labels")["cluster.x-k8s.io/control-plane"] != nil
}

// Owner is the name of the owner of that kind.
func (o Object) Owner(kind Kind) string {
	for _, owner := range o.Items("metadata.ownerReferences") {
		if owner.Str("kind") == kind.Kind {
			return owner.Str("name")
		}
	}
	return ""
}

// Revision is the resourceVersion as etcd's counter. All of a management cluster's API servers share one etcd,
// so it orders changes across kinds and clusters.
func (o Object) Revision() int {
	revision, _ := strconv.Atoi(o.Str("metadata.resourceVersion"))
	return revision
}

func (o Object) unstructured() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: o}
}

// Names lists the objects' names.
func Names(objects []Object) (names []string) {
	for _, object := range objects {
		names = append(names, object.Name())
	}
	return names
}

// Filter returns the elements that pass.
func Filter[V any](all []V, keep func(V) bool) (kept []V) {
	for _, element := range all {
		if keep(element) {
			kept = append(kept, element)
		}
	}
	return kept
}

// Every tells whether there are elements and all of them pass.
func Every[V any](all []V, passes func(V) bool) bool {
	return len(all) > 0 && len(Filter(all, passes)) == len(all)
}

// older compares versions by their numbers. One that is not known is older than any.
func older(a, b string) bool {
	first, err := version.ParseGeneric(a)
	return err != nil || first.LessThan(version.MustParseGeneric(b))
}

func format(text string, args []any) string {
	if len(args) == 0 {
		return text
	}
	return fmt.Sprintf(text, args...)
}
