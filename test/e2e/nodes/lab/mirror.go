package lab

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"capstan.test/e2e/rig"
)

const mirrorHost = "mirror.lab.test" // boot.sh puts it in each node's /etc/hosts

// Mirror has Kubernetes' programs for the nodes. Its certificate is from a private CA, which they have as /lab/ca.crt.
const Mirror = "https://" + mirrorHost + "/release"

func (n *Network) serveMirror() {
	listener, err := tls.Listen("tcp", n.Endpoint()+":443", &tls.Config{Certificates: []tls.Certificate{rig.IssueFor(mirrorHost).TLS()}})
	rig.Must(n.t, err)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /release/{version}/bin/linux/amd64/{file}", serveProgram)
	server := &http.Server{Handler: routes}
	go server.Serve(listener)
	n.t.Cleanup(func() { server.Close() })
}

func serveProgram(w http.ResponseWriter, r *http.Request) {
	folder, known := settings.Kubernetes[r.PathValue("version")]
	name, checksum := strings.CutSuffix(r.PathValue("file"), ".sha256")
	path := filepath.Join(folder, filepath.Base(name))
	if !known {
		http.NotFound(w, r)
	} else if !checksum {
		http.ServeFile(w, r, path)
	} else if program, err := os.ReadFile(path); err != nil {
		http.NotFound(w, r)
	} else {
		fmt.Fprintf(w, "%x", sha256.Sum256(program))
	}
}
