package rig

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// API is an administrator's access to one namespace, and to what has none. Its methods return errors, for
// stand-ins and for tests that expect a refusal.
type API struct {
	Client    client.WithWatch
	Namespace string
	capi      string // the stored version of Cluster API's kinds
}

var ctx = context.Background()

func (a API) versioned(kind Kind) Kind {
	if kind.Version == "" {
		kind.Version = a.capi
	}
	return kind
}

// placed is a copy of the object for the client to overwrite, in this namespace unless it names one.
func (a API) placed(object Object) *unstructured.Unstructured {
	placed := Parse(JSON(object)).unstructured()
	if placed.GetNamespace() == "" {
		placed.SetNamespace(a.Namespace)
	}
	return placed
}

// Get reads live. An absent object is nil, and no error.
func (a API) Get(kind Kind, name string) (Object, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(a.versioned(kind))
	err := a.Client.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: name}, object)
	if errors.IsNotFound(err) {
		return nil, nil
	}
	return object.Object, err
}

func (a API) listing(kind Kind, selector []string) (*unstructured.UnstructuredList, *client.ListOptions) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(a.versioned(kind))
	return list, &client.ListOptions{Namespace: a.Namespace, LabelSelector: sure(labels.Parse(strings.Join(selector, ",")))}
}

// List reads live, in name order.
func (a API) List(kind Kind, selector ...string) ([]Object, error) {
	list, options := a.listing(kind, selector)
	err := a.Client.List(ctx, list, options)
	var objects []Object
	for _, item := range list.Items {
		objects = append(objects, item.Object)
	}
	return byName(objects), err
}

func byName(objects []Object) []Object {
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Name(), b.Name()) })
	return objects
}

// Create creates the object and returns it as stored.
func (a API) Create(object Object) (Object, error) {
	placed := a.placed(object)
	err := a.Client.Create(ctx, placed)
	return placed.Object, err
}

// Apply is a forced server-side apply.
func (a API) Apply(object Object) error {
	return a.Client.Patch(ctx, a.placed(object), client.RawPatch(types.ApplyPatchType, []byte(JSON(a.placed(object)))),
		client.FieldOwner("e2e"), client.ForceOwnership)
}

// Patch sends a merge patch.
func (a API) Patch(object, patch Object) error {
	return a.Client.Patch(ctx, a.placed(object), client.RawPatch(types.MergePatchType, []byte(JSON(patch))))
}

// PatchStatus merges fields into the status.
func (a API) PatchStatus(object, status Object) error {
	patch := client.RawPatch(types.MergePatchType, []byte(JSON(Object{"status": status})))
	return a.Client.Status().Patch(ctx, a.placed(object), patch)
}

// Annotate sets annotations, and removes those given as nil.
func (a API) Annotate(object, annotations Object) error {
	return a.Patch(object, Object{"metadata": Object{"annotations": annotations}})
}

// Delete asks for deletion. An absent object is no error.
func (a API) Delete(object Object) error {
	return client.IgnoreNotFound(a.Client.Delete(ctx, a.placed(object)))
}

// Purge deletes an object without waiting for its controller.
func (a API) Purge(object Object) error {
	if err := a.Delete(object); err != nil {
		return err
	}
	return client.IgnoreNotFound(a.Patch(object, Parse("metadata: {finalizers: null}")))
}

// Scope is API for a test: YAML text goes in, and an error ends the test. Text followed by args is a format.
type Scope struct {
	API
	T T
}

func (s Scope) Get(kind Kind, name string) Object {
	s.T.Helper()
	object, err := s.API.Get(kind, name)
	Must(s.T, err)
	return object
}

func (s Scope) List(kind Kind, selector ...string) []Object {
	s.T.Helper()
	objects, err := s.API.List(kind, selector...)
	Must(s.T, err)
	return objects
}

// Apply applies every document of the text.
func (s Scope) Apply(text string, args ...any) {
	s.T.Helper()
	for _, object := range ParseAll(format(text, args)) {
		Must(s.T, s.API.Apply(object))
	}
}

func (s Scope) Patch(object Object, patch string, args ...any) {
	s.T.Helper()
	Must(s.T, s.API.Patch(object, Parse(patch, args...)))
}

func (s Scope) PatchStatus(object Object, status string, args ...any) {
	s.T.Helper()
	Must(s.T, s.API.PatchStatus(object, Parse(status, args...)))
}

// Annotate sets one annotation, or removes it if value is nil.
func (s Scope) Annotate(object Object, key string, value any) {
	s.T.Helper()
	Must(s.T, s.API.Annotate(object, Object{key: value}))
}

func (s Scope) Delete(object Object) {
	s.T.Helper()
	Must(s.T, s.API.Delete(object))
}

// ApplyConfigMap writes a ConfigMap with exactly this data.
func (s Scope) ApplyConfigMap(name string, data map[string]string) {
	s.T.Helper()
	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: %q}, data: %s}", name, JSON(data))
}

// Await waits until the condition holds, and ends the test if it never does.
func (s Scope) Await(what string, condition func() bool) {
	s.T.Helper()
	Await(s.T, what, condition)
}
