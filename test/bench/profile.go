package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"capstan.test/e2e/rig"
)

// libprofiler starts at this signal, and at the next it stops and writes a numbered file. Capstan has its own
// use for SIGUSR1 and SIGUSR2.
const profilerSignal = syscall.SIGWINCH

func profilerEnviron(c *rig.Capstan) []string {
	return []string{"LD_PRELOAD=libprofiler.so.0", "CPUPROFILE=" + filepath.Join(c.Dir, "profile"), fmt.Sprintf("CPUPROFILESIGNAL=%d", profilerSignal)}
}

// profile samples the process until stop is called, if -profiles asks for that. `go tool pprof` reads the file.
func (s subject) profile(name string) (stop func()) {
	if *profiles == "" {
		return func() {}
	}
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", s.PID()))
	if err != nil || !strings.Contains(string(maps), "libprofiler") {
		s.t.Fatalf("-profiles needs libprofiler.so.0, which Debian has in libgoogle-perftools4")
	}
	done := strings.Count(s.Log(), "PROFILE: ")
	s.Signal(profilerSignal)
	return func() {
		s.Signal(profilerSignal)
		rig.Await(s.t, "the profile is written", func() bool { return strings.Count(s.Log(), "PROFILE: ") > done })
		samples, err := os.ReadFile(filepath.Join(s.Dir, fmt.Sprint("profile.", done)))
		rig.Must(s.t, err)
		rig.WriteFile(s.t, *profiles, strings.ReplaceAll(strings.ToLower(name), " ", "-")+".prof", string(samples))
	}
}
