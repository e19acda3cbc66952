package nodes

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"capstan.test/e2e/rig"
)

// Aspect is something that is observed of a subject, which is a node unless it says otherwise.
type Aspect string

const (
	Etcd       Aspect = "etcd"       // Up, Unready or Down, as the member's /health answers
	APIServer  Aspect = "API server" // the same, from /readyz
	Readiness  Aspect = "node"       // Ready or NotReady
	Kubelet    Aspect = "kubelet"    // its version
	Boot       Aspect = "boot"       // its id
	Scheduling Aspect = "scheduling" // Cordoned or Open
	Upgrader   Aspect = "upgrader"   // Running, Failed or Gone: any Job that works on the node
	Check      Aspect = "check"      // the same, for a check's Job
	Version    Aspect = "version"    // of the subjects ControlPlane and Workers, in their specs
	Way        Aspect = "way"        // of the subject ControlPlane: HandOver or Rollout
	Release    Aspect = "release"    // of the subject Addon: Helm's newest revision and its status
	Requests   Aspect = "requests"   // of the subject Application: Answered or Failed
	Pods       Aspect = "pods"       // of the subject Addon: their versions; of Application and Store: how many are ready
)

// The subjects that are not nodes.
const ControlPlane, Workers, Addon, Application, Store = "control plane", "workers", "network addon", "application", "store"

// The values of aspects.
const (
	Up, Unready, Down     = "up", "not ready", "down"
	Ready, NotReady       = "Ready", "NotReady"
	Cordoned, Open        = "cordoned", "open"
	Running, Failed, Gone = "running", "failed", "gone"
	Answered              = "answered"
	HandOver, Rollout     = "hand-over", "rollout"
)

// Entry is a change that was observed.
type Entry struct {
	At      time.Time
	Subject string
	Aspect  Aspect
	Value   string
}

func (e Entry) String() string {
	return fmt.Sprintf("%s  %-20s %s: %s", e.At.Format("15:04:05"), e.Subject, e.Aspect, e.Value)
}

// History is entries, oldest first.
type History []Entry

// Latest is the last value of an aspect, or "".
func (h History) Latest(subject string, aspect Aspect) string {
	for _, e := range slices.Backward(h) {
		if e.Subject == subject && e.Aspect == aspect {
			return e.Value
		}
	}
	return ""
}

// Subjects lists those for which the aspect has ever had the value, in that order.
func (h History) Subjects(aspect Aspect, value string) (subjects []string) {
	for _, e := range h {
		if e.Aspect == aspect && e.Value == value && !slices.Contains(subjects, e.Subject) {
			subjects = append(subjects, e.Subject)
		}
	}
	return subjects
}

// Before is the history up to the first entry that passes, or all of it.
func (h History) Before(passes func(Entry) bool) History {
	if i := slices.IndexFunc(h, passes); i >= 0 {
		return h[:i]
	}
	return h
}

// Since is the history from a moment on.
func (h History) Since(start time.Time) History {
	return rig.Filter(h, func(e Entry) bool { return !e.At.Before(start) })
}

// Journal keeps what is observed, and tells each change as it happens. The story and its verdict both come from it.
type Journal struct {
	out     io.Writer
	lock    sync.Mutex
	history History
}

func (j *Journal) note(subject string, aspect Aspect, value string) {
	j.lock.Lock()
	defer j.lock.Unlock()
	last := j.history.Latest(subject, aspect)
	if last == value {
		return
	}
	entry := Entry{time.Now(), subject, aspect, value}
	j.history = append(j.history, entry)
	if unremarkable := last == "" && (aspect == Boot || value == Open || value == Gone || value == Down); !unremarkable {
		fmt.Fprintf(j.out, "   %s\n", entry)
	}
}

// History is all that has been observed so far.
func (j *Journal) History() History {
	j.lock.Lock()
	defer j.lock.Unlock()
	return slices.Clone(j.history)
}
