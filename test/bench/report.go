package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

type samples []float64

func (s *samples) add(value float64) { *s = append(*s, value) }

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// figure has three significant digits.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// String gives the median and the spread: the range of a few samples, the quartiles of many.
func (s samples) String() string {
	if len(s) == 1 {
		return figure(s[0])
	}
	low, high := 0.0, 1.0
	if len(s) > 20 {
		low, high = 0.25, 0.75
	}
	return fmt.Sprintf("%s (%s–%s)", figure(s.median()), figure(s.quantile(low)), figure(s.quantile(high)))
}

// target bounds a ratio. The zero value is none: the row is for information.
type target struct{ least, most float64 }

func atMost(ratio float64) target  { return target{0, ratio} }
func atLeast(ratio float64) target { return target{ratio, math.Inf(1)} }

func (t target) judge(ratio float64) string {
	if t == (target{}) {
		return ""
	}
	bound, verdict := "≤ "+figure(t.most), "met"
	if t.least > 0 {
		bound = "≥ " + figure(t.least)
	}
	if ratio < t.least || ratio > t.most {
		verdict = "**missed**"
	}
	return bound + ": " + verdict
}

// report is Markdown, for docs/performance.md.
type report struct{ strings.Builder }

func (r *report) table(first, second string) {
	fmt.Fprintf(r, "\n| | %s | %s | Ratio | Target |\n|---|--:|--:|--:|---|\n", first, second)
}

func (r *report) compare(what string, first, second samples, want target) {
	ratio := first.median() / second.median()
	fmt.Fprintf(r, "| %s | %v | %v | %s | %s |\n", what, first, second, figure(ratio), want.judge(ratio))
}

func (r *report) bound(what string, value float64, most float64) {
	fmt.Fprintf(r, "| %s | %s | | | %s |\n", what, figure(value), target{-1, most}.judge(value))
}
