package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"capstan.test/e2e/rig"
)

// These follow docs/limits.md.

func TestLimitOnBodySize(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	c := s.dial()
	c.assertAnswer(c.open("GeneratePatches", "content-length", fmt.Sprint(8<<20+1)), "413", "8 MiB")

	largest := c.open("Discovery")
	c.pour(largest, 8<<20-2)
	rig.Must(t, c.WriteData(largest, true, []byte("{}")))
	c.assertAnswer(largest, "200", "Success")

	cancelled, oversized := c.open("GeneratePatches"), c.open("GeneratePatches")
	c.pour(cancelled, 1<<20)
	c.pour(oversized, 8<<20)
	rig.Must(t, c.WriteRSTStream(cancelled, http2.ErrCodeCancel))
	c.pour(oversized, 1)
	c.assertAnswer(oversized, "413", "8 MiB")
	c.assertServes()

	if status, text := wireSend(t, "POST", s.HookURL("GeneratePatches"), strings.Repeat(" ", 20<<20)); status != 413 {
		t.Errorf("Go's client got %d %s", status, text)
	}
	s.assertPeakWithin(32)
}

func TestLimitsOnJSON(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	chain := strings.Repeat(`{"a":`, 100) + "0" + strings.Repeat("}", 100) // the dearest shape
	values := func(count int) string { return `{"x":[` + strings.Repeat("{},", count/2) + "0]}" }
	for _, row := range []struct{ hook, body, part string }{
		{"BeforeClusterUpgrade", strings.Repeat("[", 8<<20), "nested more than 128"},
		{"GeneratePatches", strings.Repeat(`{"a":`, 1<<20), "nested more than 128"},
		{"GeneratePatches", values(5_000_000), "more than 250000 JSON values"},
		{"GeneratePatches", values(249_000), `"Success"`},
		{"GeneratePatches", `{"x":[` + strings.Repeat(chain+",", 2450) + "0]}", `"Success"`},
	} {
		if status, text := wireSend(t, "POST", s.HookURL(row.hook), row.body); status != 200 || !strings.Contains(text, row.part) {
			t.Errorf("%.20s: want %q, got %d %s", row.body, row.part, status, text)
		}
	}
	s.assertServes()
	s.assertPeakWithin(96)
}

func TestLimitOnHeaders(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	c := s.dial()
	c.assertAnswer(c.call("Discovery", "{}", "x-padding", strings.Repeat("a", 15<<10)), "200", "Success")
	c.assertAnswer(c.call("Discovery", "{}", "x-padding", strings.Repeat("a", 17<<10)), "431", "16 KiB")
	c.assertServes()

	// Each repeat is one byte on the wire.
	var repeats []string
	for range 10_000 {
		repeats = append(repeats, "x-padding", strings.Repeat("a", 3000))
	}
	c.call("Discovery", "{}", repeats...)
	c.assertClosed()

	plain := wireDialTCP(t, s.HealthAddr)
	fmt.Fprintf(plain, "GET /healthz HTTP/1.1\r\nX-Padding: %s", strings.Repeat("a", 64<<10))
	if text := wireReadToEnd(t, plain, wireQuick); !strings.HasPrefix(text, "HTTP/1.1 431") {
		t.Errorf("the health port said %q", text)
	}
	s.assertServes()
	s.assertPeakWithin(4)
}

func TestLimitOnStreams(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	c := s.dial()
	for range 100 {
		c.open("Discovery")
	}
	c.roundTrip()
	s.assertServes()
	c.open("Discovery")
	c.assertClosed()
	if c.goAway == nil || *c.goAway != http2.ErrCodeProtocol {
		t.Errorf("GOAWAY was %v", c.goAway)
	}
	s.assertRefused("protocol")
	s.assertPeakWithin(4)
}

func TestLimitOnConnections(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	var conns []*wireConn
	for range 300 {
		conns = append(conns, s.dial())
	}
	s.assertServes()
	conns[0].allow(wireQuick)
	conns[0].assertClosed()
	conns[299].assertServes()

	var silent []net.Conn
	for range 300 {
		silent = append(silent, wireDialTCP(t, s.WebhookAddr), wireDialTCP(t, s.HealthAddr))
	}
	s.assertServes()
	if status, _ := wireSend(t, "GET", "http://"+s.HealthAddr+"/readyz", ""); status != 200 {
		t.Errorf("/readyz: %d", status)
	}
	wireReadToEnd(t, silent[0], time.Second)
	wireReadToEnd(t, silent[1], time.Second)
	if open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.PID())); len(open) > 256+64+100 {
		t.Errorf("%d descriptors are open", len(open))
	}
	s.assertRefused("connections")
	s.assertPeakWithin(24)
}

// Not parallel: 32 MiB must be sent within the 10 s that a request may take.
func TestLimitOnBufferedBytes(t *testing.T) {
	s := startWireServer(t)
	small := s.dial()
	patient := small.open("Discovery")
	small.pour(patient, 3000)

	var first *wireConn
	for i := range 10 {
		c := s.dial()
		c.pour(c.open("GeneratePatches"), 8<<20-i)
		if i == 0 {
			first = c
		}
		if i == 3 { // The four together have just passed the limit.
			c.roundTrip()
			small.allow(wireQuick)
			rig.Must(t, small.WriteData(patient, true, []byte("{}")))
			small.assertAnswer(patient, "200", "Success")
		}
		s.assertServes()
	}
	first.allow(wireQuick)
	first.assertAnswer(1, "503", "too many bytes")
	s.assertRefused("buffers")
	s.assertPeakWithin(64)
}

func TestLimitsOnFloods(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	bystander := s.dial()

	resets := s.dial()
	for range 3000 {
		_ = resets.WriteRSTStream(resets.open("Discovery"), http2.ErrCodeCancel)
	}
	resets.assertClosed()
	s.assertRefused("protocol")
	bystander.assertServes()

	endless := s.dial()
	id := endless.nextID()
	rig.Must(t, endless.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: endless.headerBlock("Discovery")}))
	for range 20 {
		_ = endless.WriteContinuation(id, false, nil)
	}
	endless.assertClosed()
	bystander.assertServes()

	// A caller that never reads is no longer read either, once the sockets' buffers are full.
	deaf := s.dial()
	deaf.allow(2 * time.Second)
	pings := strings.Repeat("\x00\x00\x08\x06\x00\x00\x00\x00\x00"+"12345678", 900)
	for range 4000 {
		if _, err := io.WriteString(deaf.Conn, pings); err != nil {
			break
		}
	}
	bystander.assertServes()
	s.assertPeakWithin(4)
}

func TestLimitsOnSlowAndIdleCallers(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	start := time.Now()
	idle, stubborn, slow, deaf := s.dial(), s.dial(), s.dial(), s.dial(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
	silent, probe := wireDialTCP(t, s.WebhookAddr), wireDialTCP(t, s.HealthAddr)
	fmt.Fprint(probe, "GET /healthz HTT")
	deaf.call("Discovery", "{}")
	trickle := slow.open("Discovery")
	s.assertServes()

	for !slow.answers[trickle].ended && time.Since(start) < 25*time.Second {
		slow.pour(trickle, 1)
		slow.roundTrip()
		time.Sleep(200 * time.Millisecond)
	}
	slow.assertAnswer(trickle, "408", "10 s")
	if took := time.Since(start); took < 10*time.Second {
		t.Errorf("the slow request was given only %v", took)
	}
	slow.assertServes()

	deaf.allow(wireQuick)
	deaf.assertClosed()
	wireReadToEnd(t, silent, wireQuick)
	wireReadToEnd(t, probe, wireQuick)

	// This one hears the GOAWAY, never confirms it, and keeps a call open at all times.
	stubborn.allow(45 * time.Second)
	stubborn.awaitPing(false)
	held := stubborn.open("Discovery")

	idle.allow(wireQuick)
	idle.assertClosed()
	if took := time.Since(start); took < 30*time.Second || idle.goAway == nil || *idle.goAway != http2.ErrCodeNo {
		t.Errorf("the idle connection ended after %v with GOAWAY %v", took, idle.goAway)
	}

	stubborn.allow(25 * time.Second)
	var err error
	for ; err == nil; _, err = stubborn.step() {
		if stubborn.answers[held].ended {
			held = stubborn.open("Discovery")
		}
	}
	if os.IsTimeout(err) {
		t.Errorf("a caller that ignores the GOAWAY was kept")
	}
	s.assertRefused("slow")
	s.assertPeakWithin(4)
}

func TestMemoryLevelsOffOnOneConnection(t *testing.T) {
	t.Parallel()
	// ASan's own memory drifts by as much as the leak that this looks for.
	s := startWireServerOf(t, rig.Repository("build/capstan"))
	c := s.dial()
	body := `{"cluster":{"metadata":{"namespace":"` + s.env.Namespace + `","name":"absent"}}}`
	calls := func(count int) {
		for range count / 100 {
			c.allow(time.Minute)
			for range 100 {
				c.call("AfterControlPlaneInitialized", body)
			}
			for id := range c.answers {
				c.assertAnswer(id, "200", `"status":"Success"`)
			}
			clear(c.answers)
		}
	}
	calls(20_000)
	before := s.MemoryKB(t, "VmRSS")
	calls(80_000)
	// The smallest leak, one allocation a call, would come to 2.5 MB.
	if after := s.MemoryKB(t, "VmRSS"); after-before > 2000 {
		t.Errorf("resident memory went from %d to %d kB", before, after)
	}
}
