package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

// An outer make hands its variables and its job server down; a user's has neither.
var installEnviron = []string{"MAKEFLAGS=", "MFLAGS=", "MAKELEVEL=", "GIT_CONFIG_GLOBAL=/dev/null"}

func installRun(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	return rig.Command(t, dir, installEnviron, argv...).OK(t)
}

// installClone commits the source tree as it stands to a repository of its own, and clones that by URL.
func installClone(t *testing.T) (clone string) {
	dir := rig.TempDir(t)
	installRun(t, dir, "git", "init", "--quiet", "--bare", "origin.git")
	git := []string{"git", "--git-dir", dir + "/origin.git", "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com"}
	installRun(t, rig.Repository(""), append(git, "add", "--all")...)
	installRun(t, rig.Repository(""), append(git, "commit", "--quiet", "--message", "All")...)
	installRun(t, dir, "git", "clone", "--quiet", "file://"+dir+"/origin.git", "capstan")
	return dir + "/capstan"
}

func installVersion(t *testing.T) string {
	return strings.Fields(rig.RunCLI(t, nil, "version").OK(t))[1]
}

// installExpectTheMainJob has an installed binary, whose source is gone, install an addon and upgrade a Machine.
func installExpectTheMainJob(t *testing.T, binary string) {
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.Capstan = e.NewCapstan()
	e.Capstan.Command = []string{"env", "--chdir", rig.TempDir(t), binary}
	e.Capstan.Start().Register()
	e.Charts.Add("app", "1.0.0", nil)
	e.ApplyConfigMap("addons", map[string]string{"app": e.Entry("app", "1.0.0")})
	u := upgradeTest{e, e.CreateCluster(rig.ClusterSpec{ControlPlane: 1,
		Variable: inPlace + "\naddons: {helmChartConfig: {configMapRef: {name: addons}}}"})}
	e.Workload.AwaitRelease("app", "1.0.0")
	u.c.SetVersion("v1.34.0")
	u.c.AwaitSettled("v1.34.0")
	u.expectRefreshed("c-cp-0")
}

func installOpen(t *testing.T, binary string) *elf.File {
	file, err := elf.Open(binary)
	rig.Must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func installHardening(t *testing.T, file *elf.File) map[string]bool {
	imported, err := file.ImportedSymbols()
	rig.Must(t, err)
	imports := func(suffix string) bool {
		return slices.ContainsFunc(imported, func(s elf.ImportedSymbol) bool { return strings.HasSuffix(s.Name, suffix) })
	}
	hasSegment := func(kind elf.ProgType) bool {
		return slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == kind && p.Flags&elf.PF_X == 0 })
	}
	flags, _ := file.DynValue(elf.DT_FLAGS)
	return map[string]bool{
		"PIE":                    file.Type == elf.ET_DYN,
		"full RELRO":             hasSegment(elf.PT_GNU_RELRO) && len(flags) == 1 && flags[0]&uint64(elf.DF_BIND_NOW) != 0,
		"a non-executable stack": hasSegment(elf.PT_GNU_STACK),
		"the stack protector":    imports("__stack_chk_fail"),
		"fortified calls":        imports("printf_chk"),
	}
}

func TestInstallFromTheSourceArchive(t *testing.T) {
	t.Parallel()
	clone, version, stage := installClone(t), installVersion(t), rig.TempDir(t)+"/with space"
	installRun(t, clone, "make", "dist", "HELM="+rig.Tool(t, "helm"))
	installRun(t, clone+"/dist", "sha256sum", "--check", "SHA256SUMS")
	installExpectTheManifests(t, clone+"/dist", version)

	unpacked := rig.TempDir(t)
	installRun(t, unpacked, "tar", "-xf", clone+"/dist/capstan-"+version+".tar.gz")
	installRun(t, unpacked+"/capstan-"+version, "make", "-j2", "install", "PREFIX=/opt/capstan", "DESTDIR="+stage)
	rig.Must(t, os.RemoveAll(unpacked))

	prefix := stage + "/opt/capstan"
	for what, has := range installHardening(t, installOpen(t, prefix+"/bin/capstan")) {
		if !has {
			t.Errorf("the binary lacks %s", what)
		}
	}
	path := []string{"PATH=" + prefix + "/bin:" + os.Getenv("PATH")}
	if said := rig.Command(t, stage, path, rig.Tool(t, "kubectl"), "capstan", "version").OK(t); !strings.Contains(said, version) {
		t.Errorf("kubectl capstan version: %s", said)
	}
	installExpectCompletion(t, path, prefix+"/share/bash-completion/completions/capstan")
	installExpectTheMainJob(t, prefix+"/bin/capstan")

	installRun(t, clone, "make", "uninstall", "PREFIX=/opt/capstan", "DESTDIR="+stage)
	if left := installRun(t, stage, "find", ".", "-not", "-type", "d"); left != "" {
		t.Errorf("make uninstall left %s", left)
	}
}

// This one is unoptimised, which makes it quick to build.
func TestInstallFromACloneWithTheUsualVariables(t *testing.T) {
	t.Parallel()
	clone, prefix := installClone(t), rig.TempDir(t)
	installRun(t, clone, "make", "-j2", "install", "PREFIX="+prefix,
		"CC=gcc -frecord-gcc-switches", "CFLAGS=-O0 -fno-common", "LDFLAGS=-s")
	rig.Must(t, os.RemoveAll(clone))

	binary := installOpen(t, prefix+"/bin/capstan")
	section := binary.Section(".GCC.command.line")
	if section == nil || binary.Section(".symtab") != nil {
		t.Fatal("CC or LDFLAGS had no effect")
	}
	if switches, _ := section.Data(); !rig.Mentions(string(switches), "-O0", "-fstack-protector-strong") {
		t.Errorf("it was compiled with %s", switches)
	}
	installExpectTheMainJob(t, prefix+"/bin/capstan")
}

func installExpectTheManifests(t *testing.T, dist, version string) {
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dist, "runtime-extension-capstan", "v"+version, name))
		rig.Must(t, err)
		return string(text)
	}
	chartHelm(t, "", "lint", "--strict", dist+"/capstan-"+version+".tgz", chartValues(t, "{}")).OK(t)

	// clusterctl expands every variable, in the catalog's entries too.
	text := read("runtime-extension-components.yaml")
	components := rig.ParseAll(text)
	image := chartObject(t, components, "Deployment").Items("spec.template.spec.containers")[0].Str("image")
	if image != "${CAPSTAN_IMAGE_REPOSITORY}:"+version || !strings.Contains(text, "--node-image="+image) ||
		strings.Count(text, "${") != 2 || strings.Contains(text, "$$") {
		t.Errorf("the image is %s, and should be the only variable, for the pod and for the nodes", image)
	}
	if chartObject(t, components, "ExtensionConfig").Str("spec.clientConfig.service.namespace") != chartObject(t, components, "Namespace").Name() {
		t.Error("the ExtensionConfig points into another namespace")
	}
	for _, object := range components {
		if !strings.HasPrefix(object.Str("kind"), "ClusterRole") {
			continue
		}
		if role := object.Str("roleRef.name"); !strings.HasPrefix(object.Name(), chartNamespace+"-") || role != "" && role != object.Name() {
			t.Errorf("clusterctl delete would leave the %s %s, or it binds another role", object.Str("kind"), object.Name())
		}
	}
	series := rig.Parse(read("metadata.yaml")).Items("releaseSeries")[0]
	if !strings.HasPrefix(version, rig.JSON(series["major"])+"."+rig.JSON(series["minor"])+".") {
		t.Errorf("metadata.yaml lists %v, not %s", series, version)
	}
}

func installExpectCompletion(t *testing.T, path []string, script string) {
	const complete = `source "$0"; COMP_WORDS=(capstan "$@"); COMP_CWORD=$#; _capstan; echo "${COMPREPLY[*]}"`
	for words, want := range map[string]string{
		"s":                          "serve status schema",
		"serve --webhook-":           "--webhook-host --webhook-port --webhook-cert-dir",
		"serve --logging-format = j": "json",
		"status -o j":                "json",
		"validate --h":               "--help",
		"validate ex":                "",
	} {
		got := strings.Fields(rig.Command(t, "/", path, append([]string{"bash", "-c", complete, script}, strings.Fields(words)...)...).OK(t))
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(strings.FieldsSeq(want))) {
			t.Errorf("capstan %s completes to %q, want %q", words, got, want)
		}
	}
}
