package rig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Change is one write to an object. Old is nil for a creation; for a deletion Gone is set and New is its last state.
type Change struct {
	Old, New Object
	Gone     bool
	Seen     time.Time
}

// Gained tells whether this write added the annotation.
func (c Change) Gained(key string) bool { return !c.Old.Has(key) && c.New.Has(key) }

// Recorder watches an Env and keeps every change. When the test ends it replays them against the rules.
type Recorder struct {
	env     *Env
	lock    sync.Mutex
	current World
	changes []Change
	listers []func() ([]Object, error)
	stops   []func()
	allowed []Rule
}

// World is the recorded objects at one moment, by kind and name.
type World map[string]map[string]Object

func (w World) apply(change Change) {
	kind := change.New.Str("kind")
	if w[kind] == nil {
		w[kind] = map[string]Object{}
	}
	w[kind][change.New.Name()] = change.New
	if change.Gone {
		delete(w[kind], change.New.Name())
	}
}

// All lists the objects of a kind in name order.
func (w World) All(kind Kind) []Object { return byName(slices.Collect(maps.Values(w[kind.Kind]))) }

func startRecorder(e *Env) *Recorder {
	r := &Recorder{env: e, current: World{}}
	e.T.Cleanup(func() {
		r.judge()
		for _, stop := range r.stops {
			stop()
		}
	})
	for _, kind := range []Kind{ClusterKind, MachineDeployment, Machine, ControlPlane, InfraCluster, InfraMachine, BootstrapConfig} {
		r.Record(e.API, kind)
	}
	r.Record(e.Workload.API, Node, e.ownNodes())
	return r
}

// Record adds a kind to what is recorded and cached.
func (r *Recorder) Record(api API, kind Kind, selector ...string) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, options := api.listing(kind, selector)
			return list, api.Client.List(ctx, list, options)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			list, options := api.listing(kind, selector)
			options.Raw = &raw
			return api.Client.Watch(ctx, list, options)
		},
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source,
		ObjectType:    &unstructured.Unstructured{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { r.add(object, false) },
			UpdateFunc: func(_, object any) { r.add(object, false) },
			DeleteFunc: func(object any) { r.add(object, true) },
		},
	})
	running, stop := context.WithCancel(ctx)
	r.stops = append(r.stops, stop)
	go informer.RunWithContext(running)
	cache.WaitForCacheSync(running.Done(), informer.HasSynced)
	r.listers = append(r.listers, func() ([]Object, error) { return api.List(kind, selector...) })
}

func (r *Recorder) add(item any, gone bool) {
	if missed, is := item.(cache.DeletedFinalStateUnknown); is {
		item = missed.Obj
	}
	object := Object(item.(*unstructured.Unstructured).Object)
	r.lock.Lock()
	defer r.lock.Unlock()
	change := Change{Old: r.current[object.Str("kind")][object.Name()], New: object, Gone: gone, Seen: time.Now()}
	r.changes = append(r.changes, change)
	r.current.apply(change)
}

// Cached lists a recorded kind as last seen. The objects are shared: do not change them.
func (r *Recorder) Cached(kind Kind) []Object {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.current.All(kind)
}

// CachedObject is one object of Cached, or nil.
func (r *Recorder) CachedObject(kind Kind, name string) Object { return named(r.Cached(kind), name) }

// History lists the changes up to now to objects of these kinds, or of all, in the order in which etcd took them.
func (r *Recorder) History(kinds ...Kind) []Change {
	r.catchUp()
	r.lock.Lock()
	defer r.lock.Unlock()
	changes := Filter(r.changes, func(c Change) bool {
		return kinds == nil || slices.ContainsFunc(kinds, func(kind Kind) bool { return kind.Kind == c.New.Str("kind") })
	})
	slices.SortStableFunc(changes, func(a, b Change) int { return a.New.Revision() - b.New.Revision() })
	return changes
}

// Since lists the changes after the first count, in the order they were seen, at no cost in requests.
func (r *Recorder) Since(count int) []Change {
	r.lock.Lock()
	defer r.lock.Unlock()
	return slices.Clone(r.changes[count:])
}

// catchUp waits until no watch is behind, so that the history has no hole. A server that is down has no news.
func (r *Recorder) catchUp() {
	for _, list := range r.listers {
		objects, _ := list()
		for _, object := range objects {
			r.env.Await("the recorder has seen "+object.Name(), func() bool {
				r.lock.Lock()
				defer r.lock.Unlock()
				return slices.ContainsFunc(r.changes, func(c Change) bool {
					return c.New.Revision() >= object.Revision() && c.New.UID() == object.UID()
				})
			})
		}
	}
}

// timeline tells, for a failed test, what happened to the objects that matter to an upgrade.
func timeline(history []Change) string {
	var text strings.Builder
	for _, c := range history {
		before, after := summary(c.Old), summary(c.New)
		var news []string
		for _, key := range slices.Sorted(maps.Keys(after)) {
			if before[key] != after[key] {
				news = append(news, key+"="+after[key])
			}
		}
		for _, key := range slices.Sorted(maps.Keys(before)) {
			if after[key] == "" {
				news = append(news, "-"+key)
			}
		}
		if c.Gone {
			news = []string{"gone"}
		}
		if news != nil {
			fmt.Fprintf(&text, "%s %s %s: %s\n", c.Seen.Format("15:04:05.0"), c.New.Str("kind"), c.New.Name(), strings.Join(news, " "))
		}
	}
	return tail(text.String(), 150)
}

func summary(o Object) map[string]string {
	facts := map[string]string{}
	for _, path := range []string{"spec.version", "spec.topology.version", "spec.template.spec.version", "spec.paused",
		"spec.unschedulable", "status.version", "status.nodeInfo.kubeletVersion", "metadata.deletionTimestamp"} {
		if value := o.At(path); value != nil {
			facts[path] = JSON(value)
		}
	}
	for key, value := range o.Map("metadata.annotations") {
		if strings.HasPrefix(key, "capstan/") || strings.Contains(key, "k8sd.io/") || value == "capstan" || strings.HasSuffix(key, "/pending-hooks") {
			facts[strings.TrimPrefix(key, "v1beta2.k8sd.io/in-place-upgrade-")] = fmt.Sprintf("%q", value)
		}
	}
	if ready := o.Condition("NodeReady"); ready != nil {
		facts["NodeReady"] = ready.Str("status")
	}
	if message := o.Condition("TopologyReconciled").Str("message"); message != "" {
		facts["topology"] = JSON(message)
	}
	return facts
}
