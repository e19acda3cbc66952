package nodes

import (
	"sync"
	"time"

	"capstan.test/e2e/rig"
)

// Figures are what a client has seen. It retries nothing.
type Figures struct {
	Requests, Failed int
	LongestGap       time.Duration // between two answers
	LastError        error
}

// startTraffic repeats a request until cleanup, and returns the function that reads its figures.
func startTraffic(t rig.T, pause time.Duration, request func() error) func() Figures {
	var lock sync.Mutex
	var figures Figures
	answered := time.Now()
	every(t, pause, func() {
		err := request()
		lock.Lock()
		defer lock.Unlock()
		figures.Requests++
		figures.LongestGap = max(figures.LongestGap, time.Since(answered))
		if err == nil {
			answered = time.Now()
		} else {
			figures.Failed++
			figures.LastError = err
		}
	})
	return func() Figures {
		lock.Lock()
		defer lock.Unlock()
		return figures
	}
}
