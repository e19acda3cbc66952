package rig

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Script says how snap refreshes go on a Machine. The zero value succeeds after a moment. A script is read
// afresh at every step, so changing it steers a refresh that is under way.
type Script struct {
	Hold        bool   // the refresh does not end
	Fail        bool   // it ends in an error
	Hasty       bool   // the provider's cache lags, so that its retry of a failure begins though the request has been withdrawn
	HoldRetry   bool   // such a retry does not end
	NothingNew  bool   // there is nothing to install, so the change id is empty and the provider polls for ever
	Unreachable bool   // the node answers nothing, so the annotations stay as they are
	NotReady    bool   // the node is NotReady while the refresh runs
	StayDown    bool   // the node is NotReady when the refresh is reported done, until the test says otherwise
	Version     string // the kubelet's afterwards. Default: see installs
	Takes       time.Duration
}

// SnapError is what k8sd says of a refresh that failed. Only the provider's Event on the Machine has it.
const SnapError = `cannot refresh "k8s": no space left on device`

// Refresh is one refresh that a node accepted.
type Refresh struct {
	Machine, Option string

	started                    time.Time
	retry, down, ended, failed bool
}

// Snap stands in for the per-Machine upgrade controller of Canonical Kubernetes and for snapd behind it. Like the
// original it ignores pause and deletion, checks no version, patches without a resourceVersion and retries a
// failure for as long as the request stands. It polls faster.
type Snap struct {
	env       *Env
	lock      sync.Mutex
	scripts   map[string]Script
	refreshes []*Refresh        // a change id is an index
	stale     map[string]string // by Machine, the request that a hasty retry still sees
}

func newSnap(e *Env) *Snap {
	return &Snap{env: e, scripts: map[string]Script{}, stale: map[string]string{}}
}

// Script sets a Machine's script, or with "" that of all Machines that have none.
func (s *Snap) Script(machine string, script Script) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.scripts[machine] = script
}

// Release lets a Machine's refresh succeed.
func (s *Snap) Release(machine string) { s.Script(machine, Script{}) }

// Refreshes lists the refreshes so far, oldest first.
func (s *Snap) Refreshes() (all []Refresh) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, refresh := range s.refreshes {
		all = append(all, *refresh)
	}
	return all
}

// Refreshed lists the Machine of each refresh so far.
func (s *Snap) Refreshed() (machines []string) {
	for _, refresh := range s.Refreshes() {
		machines = append(machines, refresh.Machine)
	}
	return machines
}

// AwaitRefresh waits until the Machine's node has accepted a refresh.
func (s *Snap) AwaitRefresh(machine string) {
	s.env.T.Helper()
	s.env.Await(machine+" is refreshing", func() bool { return slices.Contains(s.Refreshed(), machine) })
}

func (s *Snap) script(machine string) Script {
	if script, own := s.scripts[machine]; own {
		return script
	}
	return s.scripts[""]
}

func (s *Snap) reconcile() (err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, refresh := range s.refreshes {
		if !refresh.ended {
			err = errors.Join(err, s.advance(refresh))
		}
	}
	return errors.Join(err, each(s.env.Cached(Machine), func(cached Object) error {
		if s.decide(cached) == nil {
			return nil
		}
		machine, err := s.env.API.Get(Machine, cached.Name())
		if act := s.decide(machine); act != nil && err == nil {
			return act()
		}
		return err
	}))
}

// advance is snapd, which carries on whatever happens to the annotations.
func (s *Snap) advance(r *Refresh) (err error) {
	script := s.script(r.Machine)
	switch {
	case script.NotReady && !r.down:
		err = s.env.ReportNode(r.Machine, false, "")
		r.down = err == nil
	case script.Hold || script.HoldRetry && r.retry || time.Since(r.started) < max(script.Takes, 300*time.Millisecond):
	case script.Fail:
		err = s.env.ReportNode(r.Machine, !script.StayDown, "")
		r.ended, r.failed = err == nil, true
	default:
		err = s.env.ReportNode(r.Machine, !script.StayDown, s.installs(r, script))
		r.ended, r.failed = err == nil, false
	}
	return err
}

var channelMinor = regexp.MustCompile(`^channel=(\d+\.\d+)`)

// installs is the version that a refresh brings. A channel holds the topology's version, or else the kubelet's,
// if that is of its minor, and else patch 0. Any other option is another build of the same version.
func (s *Snap) installs(r *Refresh, script Script) string {
	minor := channelMinor.FindStringSubmatch(r.Option)
	if script.Version != "" || minor == nil {
		return script.Version
	}
	machine := s.env.CachedObject(Machine, r.Machine)
	cluster := s.env.CachedObject(ClusterKind, machine.Label(ClusterLabel))
	for _, version := range []string{cluster.Str("spec.topology.version"), machine.Kubelet()} {
		if strings.HasPrefix(version, "v"+minor[1]+".") {
			return version
		}
	}
	return "v" + minor[1] + ".0"
}

var validOption = regexp.MustCompile(`^(channel|revision|localPath)=[^=]*$`)

// decide returns the controller's next write, or nil.
func (s *Snap) decide(machine Object) func() error {
	option, retrying := s.stale[machine.Name()]
	if !retrying {
		option = machine.Annotation(UpgradeTo)
	}
	if !retrying && !machine.Has(UpgradeTo) || machine.At("status.nodeRef") == nil {
		return nil
	}
	write := func(annotations Object) func() error {
		return func() error { return s.env.API.Annotate(machine, annotations) }
	}
	reachable := !s.script(machine.Name()).Unreachable
	if !machine.Has(ChangeID) {
		if machine.Has(Status) || machine.Has(Released) {
			return write(Object{Status: nil, Released: nil})
		}
		if reachable && validOption.MatchString(option) {
			return func() error { return s.begin(machine, option) }
		}
		return nil
	}
	switch machine.Annotation(Status) {
	case "in-progress":
		id, err := strconv.Atoi(machine.Annotation(ChangeID))
		if !reachable || err != nil || id >= len(s.refreshes) || !s.refreshes[id].ended {
			return nil
		}
		return func() error { return s.report(machine, s.refreshes[id].failed) }
	case "done":
		return write(Object{UpgradeTo: nil, ChangeID: nil, LastFailed: nil, Released: option})
	case "failed":
		return write(Object{Status: nil, ChangeID: nil})
	}
	return func() error { return s.report(machine, true) }
}

func (s *Snap) begin(machine Object, option string) error {
	_, retry := s.stale[machine.Name()]
	delete(s.stale, machine.Name())
	id := ""
	if !s.script(machine.Name()).NothingNew {
		id = strconv.Itoa(len(s.refreshes))
		s.refreshes = append(s.refreshes, &Refresh{Machine: machine.Name(), Option: option, started: time.Now(), retry: retry})
	}
	return errors.Join(s.env.API.Annotate(machine, Object{Status: "in-progress", ChangeID: id}),
		s.env.emit(machine, "Normal", "InPlaceUpgradeInProgress", "Performing in place upgrade with "+option))
}

func (s *Snap) report(machine Object, failed bool) error {
	option := machine.Annotation(UpgradeTo)
	if !failed {
		return errors.Join(s.env.API.Annotate(machine, Object{Status: "done"}),
			s.env.emit(machine, "Normal", "InPlaceUpgradeDone", "Successfully performed in place upgrade with "+option))
	}
	if s.script(machine.Name()).Hasty && validOption.MatchString(option) {
		s.stale[machine.Name()] = option
	}
	return errors.Join(s.env.API.Annotate(machine, Object{Status: "failed", LastFailed: time.Now().Format(time.RFC1123Z)}),
		s.env.emit(machine, "Warning", "InPlaceUpgradeFailed", "Failed in place upgrade with "+option+": "+SnapError))
}
