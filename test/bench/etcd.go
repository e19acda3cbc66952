package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"capstan.test/e2e/rig"
)

// entry is a key and value of etcd's, as its JSON gateway has them.
type entry struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value"`
	Revision string `json:"mod_revision,omitempty"`
}

func (e entry) has(part string) bool  { return bytes.Contains(e.Key, []byte(part)) }
func (e entry) is(kind rig.Kind) bool { return e.has("/" + plural(kind) + "/") }

// object is for custom resources, which are stored as JSON.
func (e entry) object() rig.Object {
	var object map[string]any
	if err := kjson.Unmarshal(e.Value, &object); err != nil {
		panic(err)
	}
	return object
}

func (e entry) holding(object rig.Object) entry {
	return entry{Key: e.Key, Value: []byte(rig.JSON(object))}
}

func (m *management) postEtcd(method string, request any) io.ReadCloser {
	url, _ := m.Management.Storage()
	answer, err := http.Post(url+"/v3/"+method, "application/json", strings.NewReader(rig.JSON(request)))
	rig.Must(m.T, err)
	if answer.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(answer.Body)
		m.T.Fatalf("etcd %s: %s: %s", method, answer.Status, why)
	}
	return answer.Body
}

func (m *management) callEtcd(method string, request, response any) {
	answer := m.postEtcd(method, request)
	defer answer.Close()
	text, err := io.ReadAll(answer)
	rig.Must(m.T, err)
	rig.Must(m.T, json.Unmarshal(text, response))
}

func keysUnder(prefix string) map[string][]byte {
	return map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "~")}
}

func (m *management) read(prefix string) []entry {
	var found struct{ Kvs []entry }
	m.callEtcd("kv/range", keysUnder(prefix), &found)
	return found.Kvs
}

// putUnless writes the entries in one transaction, unless one of those that were read has changed since.
func (m *management) putUnless(changed []entry, entries ...entry) (written bool) {
	var compares, puts []rig.Object
	for _, e := range changed {
		compares = append(compares, rig.Object{"key": e.Key, "target": "MOD", "mod_revision": e.Revision})
	}
	for _, e := range entries {
		puts = append(puts, rig.Object{"requestPut": entry{Key: e.Key, Value: e.Value}})
	}
	var outcome struct{ Succeeded bool }
	m.callEtcd("kv/txn", rig.Object{"compare": compares, "success": puts}, &outcome)
	return outcome.Succeeded
}

func (m *management) put(entries []entry) {
	for batch := range slices.Chunk(entries, 64) {
		m.putUnless(nil, batch...)
	}
}

// watch sends each entry that is written from now on, until etcd ends.
func (m *management) watch(prefix string, each func(entry)) {
	stream := json.NewDecoder(m.postEtcd("watch", rig.Object{"create_request": keysUnder(prefix)}))
	type message struct {
		Result struct{ Events []struct{ Kv entry } }
	}
	rig.Must(m.T, stream.Decode(&message{})) // The first says that the watch stands.
	go func() {
		for next := (message{}); stream.Decode(&next) == nil; next = (message{}) {
			for _, event := range next.Result.Events {
				if event.Kv.Value != nil {
					each(event.Kv)
				}
			}
		}
	}()
}

var uidStart = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}-4)`)

const uidMark = "@@@@@@@@"

// stored reads a namespace and its objects but for Events, and marks the place in each uid that a copy will change.
func (m *management) stored(namespace string) (entries []entry) {
	_, prefix := m.Management.Storage()
	for _, e := range m.read(prefix) {
		if e.has("/"+namespace) && !e.has("/events/") {
			entries = append(entries, entry{Key: e.Key, Value: uidStart.ReplaceAll(e.Value, []byte(uidMark+"$1"))})
		}
	}
	return entries
}

// renamed must keep every length, so that it is safe on built-in kinds too, which are stored as protobuf.
func renamed(entries []entry, old, name string) (copies []entry) {
	for _, e := range entries {
		copies = append(copies, entry{Key: bytes.ReplaceAll(e.Key, []byte(old), []byte(name)), Value: bytes.ReplaceAll(e.Value, []byte(old), []byte(name))})
	}
	return copies
}

// numbered gives the entries the uids of that copy.
func numbered(entries []entry, number int) []entry {
	return renamed(entries, uidMark, fmt.Sprintf("%08x", number))
}

// sizes tells the count of each kind in that many copies, and its mean size as it is stored.
func sizes(original []entry, copies int) string {
	var parts []string
	for _, kind := range fleetKinds {
		entries, total := rig.Filter(original, func(e entry) bool { return e.is(kind) }), 0
		for _, e := range entries {
			total += len(e.Value)
		}
		parts = append(parts, fmt.Sprintf("%d %s of %.1f kB", len(entries)*copies, plural(kind), float64(total)/float64(len(entries))/1000))
	}
	return strings.Join(parts, ", ")
}
