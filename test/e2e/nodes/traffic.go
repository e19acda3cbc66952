package nodes

import (
	"sync"
	"time"

	"capstan.test/e2e/rig"
)

// Figures are what a client has seen. It never repeats a request.
type Figures struct {
	Requests, Failed int
	LongestGap       time.Duration // between two answers
	LastError        error
}

// startTraffic makes a request four times a second until cleanup, and returns the function that reads its figures.
func startTraffic(t rig.T, request func() error) func() Figures {
	var lock sync.Mutex
	var figures Figures
	answered := time.Now()
	every(t, 250*time.Millisecond, func() {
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
