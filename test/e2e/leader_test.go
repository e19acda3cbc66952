package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"capstan.test/e2e/rig"
)

var leaderLeaseKind = rig.Kind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}

// leaderTest has two replicas, of which the first leads.
type leaderTest struct {
	upgradeTest
	first, second *rig.Capstan
}

func newLeaderTest(t *testing.T) *leaderTest {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	l := &leaderTest{upgradeTest{Env: e}, e.NewCapstan("--leader-elect").Start(), e.NewCapstan("--leader-elect")}
	l.awaitLeader(l.first)
	l.second.Start()
	return l
}

func (l *leaderTest) awaitLeader(replica *rig.Capstan) {
	l.T.Helper()
	l.Await("the replica leads", func() bool { return strings.Contains(faultMetrics(l.T.(*testing.T), replica), "\ncapstan_leader 1\n") })
}

func (l *leaderTest) lease() rig.Object { return l.List(leaderLeaseKind)[0] }

// leaderActs lists a replica's writes, but for those that only elect or tell.
func leaderActs(replica *rig.Capstan) []rig.Request {
	return rig.Filter(replica.Requests(), func(r rig.Request) bool {
		return r.IsWrite() && !strings.Contains(r.RequestURI, "/leases") && !strings.Contains(r.RequestURI, "/events")
	})
}

// leaderService stands in for the Service: it sends hook calls to one replica, and counts those that fail.
type leaderService struct {
	lock    sync.RWMutex
	replica *httputil.ReverseProxy
	calls   atomic.Int64
	dropped sync.Map // of what went wrong
}

// route returns once no call is with the replica before, which is what a pod's preStop pause is for.
func (s *leaderService) route(t *testing.T, replica *rig.Capstan) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.replica = faultForwarder(t, "https://"+replica.WebhookAddr, rig.ClientTLS())
	s.replica.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

func (s *leaderService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		s.dropped.Store(fmt.Sprint(r.URL.Path, " ", err), true)
		return
	}
	// Like the manager's own client, send again what a GOAWAY says was not taken.
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()

	s.lock.RLock()
	defer s.lock.RUnlock()
	answer := faultAnswer(r, s.replica)
	s.calls.Add(1)
	if !strings.Contains(answer.Body.String(), `"Success"`) {
		s.dropped.Store(fmt.Sprint(r.URL.Path, " ", answer.Code, " ", answer.Body), true)
	}
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

func TestLeaderRollingRestartDropsNoCallAndRepeatsNoMachine(t *testing.T) {
	l := newLeaderTest(t)
	service := &leaderService{}
	service.route(t, l.second)
	front := *l.first
	front.WebhookAddr = faultListen(t, "127.0.0.1", service).Listener.Addr().String()
	front.Register()
	l.c = l.CreateCluster(rig.ClusterSpec{ControlPlane: 3, Workers: []int{1}, Variable: inPlace})

	l.Snap.Script("", holdRefresh)
	l.c.SetVersion("v1.34.0")
	l.Snap.AwaitRefresh("c-cp-0")
	for _, write := range leaderActs(l.second) {
		l.expect(strings.Contains(write.RequestURI, "/clusters/c?"), "a replica that does not lead sent %s", write)
	}

	restart := func(old, next *rig.Capstan, refreshing string) {
		service.route(t, next)
		holder, calls := l.lease().Str("spec.holderIdentity"), service.calls.Load()
		l.Snap.Release(refreshing)
		old.Stop()
		l.expect(l.lease().Str("spec.holderIdentity") != holder, "the Lease was not given up")
		l.awaitLeader(next)
		old.Start()
		service.route(t, old) // It has only just started.
		l.Await("hooks are called", func() bool { return service.calls.Load() > calls })
	}
	restart(l.first, l.second, "c-cp-0")
	l.Snap.AwaitRefresh("c-cp-1")
	restart(l.second, l.first, "c-cp-1")
	l.Snap.Release("c-cp-2")

	l.awaitUpgradedInPlace()
	service.route(t, l.first) // Calls under way count too.
	for call := range service.dropped.Range {
		t.Errorf("a hook call failed: %s", call)
	}
}

func TestLeaderThatLosesItsLeaseExitsWithoutAnotherWrite(t *testing.T) {
	l := newLeaderTest(t)
	l.c = l.CreateCluster(classless(2))
	l.Snap.Script("", holdRefresh)
	l.c.Annotate(rig.UpgradeTo, channel134)
	l.Snap.AwaitRefresh("c-cp-0")
	l.expect(len(leaderActs(l.second)) == 0, "a replica that does not lead sent %q", leaderActs(l.second))

	l.first.Signal(syscall.SIGSTOP)
	l.Snap.Release("c-cp-0")
	l.awaitLeader(l.second)
	l.Snap.AwaitRefresh("c-cp-1")
	before := len(leaderActs(l.first))
	l.Snap.Release("c-cp-1")
	l.first.Signal(syscall.SIGCONT)
	l.expect(l.first.AwaitExit() == 1, "the thawed leader did not exit with 1")
	l.expect(len(leaderActs(l.first)) == before, "the thawed leader sent %q", leaderActs(l.first)[before:])
	l.awaitRelease(l.c.Object(), channel134)
	l.expectRefreshed("c-cp-0", "c-cp-1")

	l.Patch(l.lease(), "spec: {holderIdentity: another}")
	l.expect(l.second.AwaitExit() == 1, "a leader whose Lease another holds did not exit with 1")
	l.expect(l.lease().Str("spec.holderIdentity") == "another", "it wrote to another's Lease")
}
