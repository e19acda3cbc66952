package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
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

// The report is Markdown, for docs/performance.md. Each row is printed at once, so a run that is cut short keeps it.
func table(title string, columns ...string) {
	fmt.Printf("\n| %s | %s |\n|---|%s\n", title, strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)))
}

func row(what string, cells ...any) {
	for _, cell := range cells {
		what += fmt.Sprint(" | ", cell)
	}
	fmt.Printf("| %s |\n", what)
}

// compare and alone are the rows of a table with two columns and their ratio.
func compare(what string, first, second samples) {
	row(what, first, second, figure(first.median()/second.median()))
}

func alone(what string, value any) { row(what, value, "", "") }

var began = time.Now()

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%4.0f s  %s\n", time.Since(began).Seconds(), fmt.Sprintf(format, args...))
}
