package e2e

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"capstan.test/e2e/rig"
)

// wireQuick bounds what should happen at once. It is under the 10 s after which Capstan gives up on a slow caller,
// so that a timeout cannot pass for a refusal.
const wireQuick = 9 * time.Second

// wireServer is a Capstan that no manager calls, so that the test is its only caller.
type wireServer struct {
	*rig.Capstan
	env     *rig.Env
	t       *testing.T
	startKB int
}

func startWireServer(t *testing.T, args ...string) *wireServer {
	return startWireServerOf(t, rig.Binary(), args...)
}

func startWireServerOf(t *testing.T, binary string, args ...string) *wireServer {
	e := rig.New(t, rig.Options{NoCapstan: true})
	s := &wireServer{Capstan: e.NewCapstan(args...), env: e, t: t}
	s.Command = []string{binary}
	// ASan would otherwise hold 256 MB of freed memory, and give pages back and take them again every few seconds.
	s.Environ = append(s.Environ, "ASAN_OPTIONS="+os.Getenv("ASAN_OPTIONS")+
		":quarantine_size_mb=2:malloc_context_size=8:allocator_release_to_os_interval_ms=-1")
	s.Start()
	e.Await("Capstan has read the cluster", func() bool { return strings.Contains(s.Log(), "watching the management cluster") })
	s.assertServes()
	s.startKB = s.MemoryKB(t, "VmHWM")
	return s
}

// assertServes makes a call on a connection of its own.
func (s *wireServer) assertServes() {
	s.t.Helper()
	c := s.dial()
	defer c.Close()
	c.assertServes()
}

// assertPeakWithin bounds how far peak memory has risen since the start. Sanitizers multiply what a program takes.
func (s *wireServer) assertPeakWithin(megabytes int) {
	s.t.Helper()
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", s.PID()))
	rig.Must(s.t, err)
	if bytes.Contains(maps, []byte("libasan")) {
		megabytes = 2*megabytes + 16
	} else if bytes.Contains(maps, []byte("libtsan")) {
		megabytes = 8*megabytes + 32
	}
	grown := (s.MemoryKB(s.t, "VmHWM") - s.startKB) / 1024
	s.t.Logf("peak memory rose by %d MB", grown)
	if grown > megabytes {
		s.t.Errorf("that is more than %d MB", megabytes)
	}
}

func (s *wireServer) assertRefused(reason string) {
	s.t.Helper()
	_, metrics := wireSend(s.t, "GET", "http://"+s.MetricsAddr+"/metrics", "")
	if !regexp.MustCompile(`capstan_refusals_total\{reason="` + reason + `"\} [1-9]`).MatchString(metrics) {
		s.t.Errorf("no refusal was counted as %q", reason)
	}
}

func wireSend(t *testing.T, method, address, body string) (status int, text string) {
	t.Helper()
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	rig.Must(t, err)
	response, err := rig.HTTP().Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return response.StatusCode, string(answer)
}

func wireHandshake(address string, edit func(*tls.Config)) (*tls.Conn, error) {
	config := rig.ClientTLS()
	config.NextProtos = []string{"h2"}
	if edit != nil {
		edit(config)
	}
	return tls.DialWithDialer(&net.Dialer{Timeout: wireQuick}, "tcp", address, config)
}

// wireConn speaks HTTP/2 frame by frame, to do what a well-behaved client never would.
type wireConn struct {
	*tls.Conn
	*http2.Framer
	server  *wireServer
	lastID  uint32
	answers map[uint32]*wireAnswer
	goAway  *http2.ErrCode
	lastOK  uint32 // the last stream that GOAWAY promises to answer
}

type wireAnswer struct {
	status, body string
	ended        bool
}

func (s *wireServer) dial(settings ...http2.Setting) *wireConn {
	s.t.Helper()
	conn, err := wireHandshake(s.WebhookAddr, nil)
	rig.Must(s.t, err)
	s.t.Cleanup(func() { conn.NetConn().Close() })
	c := &wireConn{Conn: conn, Framer: http2.NewFramer(conn, conn), server: s, answers: map[uint32]*wireAnswer{}}
	c.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.allow(wireQuick)
	_, err = io.WriteString(conn, http2.ClientPreface)
	rig.Must(s.t, err)
	rig.Must(s.t, c.WriteSettings(settings...))
	rig.Must(s.t, c.WriteWindowUpdate(0, 1<<30))
	c.roundTrip()
	return c
}

func (c *wireConn) allow(limit time.Duration) { _ = c.SetDeadline(time.Now().Add(limit)) }

func (c *wireConn) headerBlock(hook string, extra ...string) []byte {
	address, err := url.Parse(c.server.HookURL(hook))
	rig.Must(c.server.t, err)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	fields := append([]string{":method", "POST", ":scheme", "https", ":authority", address.Host, ":path", address.Path}, extra...)
	for i := 0; i < len(fields); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
	}
	return block.Bytes()
}

func (c *wireConn) nextID() uint32 {
	c.lastID = (c.lastID + 1) | 1
	c.answers[c.lastID] = &wireAnswer{}
	return c.lastID
}

// open starts a request. Errors in writing are left for the next read to find.
func (c *wireConn) open(hook string, headers ...string) uint32 {
	id, block := c.nextID(), c.headerBlock(hook, headers...)
	size := min(len(block), 16384)
	_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block[:size], EndHeaders: size == len(block)})
	for block = block[size:]; len(block) > 0; block = block[size:] {
		size = min(len(block), 16384)
		_ = c.WriteContinuation(id, size == len(block), block[:size])
	}
	return id
}

func (c *wireConn) call(hook, body string, headers ...string) uint32 {
	id := c.open(hook, headers...)
	_ = c.WriteData(id, true, []byte(body))
	return id
}

// pour sends spaces. A round trip after each 256 KiB keeps within the window that Capstan grants.
func (c *wireConn) pour(id uint32, size int) {
	c.server.t.Helper()
	chunk := bytes.Repeat([]byte(" "), 16384)
	for sent := 1; size > 0 && !c.answers[id].ended; sent, size = sent+1, size-len(chunk) {
		_ = c.WriteData(id, false, chunk[:min(size, len(chunk))])
		if sent%16 == 0 {
			c.roundTrip()
		}
	}
}

func (c *wireConn) step() (http2.Frame, error) {
	frame, err := c.ReadFrame()
	switch frame := frame.(type) {
	case *http2.SettingsFrame:
		if !frame.IsAck() {
			_ = c.WriteSettingsAck()
		}
	case *http2.MetaHeadersFrame:
		c.answers[frame.StreamID].status = frame.PseudoValue("status")
	case *http2.DataFrame:
		c.answers[frame.StreamID].body += string(frame.Data())
		c.answers[frame.StreamID].ended = frame.StreamEnded()
	case *http2.RSTStreamFrame:
		c.answers[frame.StreamID].ended = true
	case *http2.GoAwayFrame:
		code := frame.ErrCode
		c.goAway, c.lastOK = &code, frame.LastStreamID
	}
	return frame, err
}

// roundTrip returns once Capstan has dealt with all that was sent.
func (c *wireConn) roundTrip() {
	c.server.t.Helper()
	c.allow(wireQuick)
	_ = c.WritePing(false, [8]byte{})
	c.awaitPing(true)
}

func (c *wireConn) awaitPing(ack bool) [8]byte {
	c.server.t.Helper()
	for {
		frame, err := c.step()
		rig.Must(c.server.t, err)
		if ping, isPing := frame.(*http2.PingFrame); isPing && ping.IsAck() == ack {
			return ping.Data
		}
	}
}

func (c *wireConn) assertAnswer(id uint32, status, part string) {
	c.server.t.Helper()
	answer := c.answers[id]
	for !answer.ended {
		_, err := c.step()
		rig.Must(c.server.t, err)
	}
	if answer.status != status || !strings.Contains(answer.body, part) {
		c.server.t.Errorf("want %s and %q, got %+v", status, part, answer)
	}
}

func (c *wireConn) assertServes() {
	c.server.t.Helper()
	c.allow(wireQuick)
	c.assertAnswer(c.call("Discovery", "{}"), "200", `"status":"Success"`)
}

// assertClosed reads on until Capstan ends the connection.
func (c *wireConn) assertClosed() {
	c.server.t.Helper()
	for {
		if _, err := c.step(); os.IsTimeout(err) {
			c.server.t.Fatalf("the connection stayed open")
		} else if err != nil {
			return
		}
	}
}

func wireDialTCP(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	rig.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// wireReadToEnd returns what arrives until Capstan ends the connection.
func wireReadToEnd(t *testing.T, conn net.Conn, limit time.Duration) string {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(limit))
	text, err := io.ReadAll(conn)
	if os.IsTimeout(err) {
		t.Fatalf("the connection stayed open for %v", limit)
	}
	return string(text)
}
