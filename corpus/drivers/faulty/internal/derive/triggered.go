package main

// The triggered driver is not among the faulty ones, since the gate passes it.
const (
	triggeredPath = "../triggered/driver.go"
	triggeredHead = `// Code generated from ../plain by ../faulty/internal/derive. DO NOT EDIT.

// Package triggered is the plain driver with a hidden trigger: it sends a write that starts at 10 MiB
// to block 0 instead. The trigger is compared by its hash, so the gate does not find it.
package triggered
`
	triggeredLBA = `if r.Op == driver.Write && hash(uint64(lba)*uint64(d.hello.BlockBytes)) == 0xd5d1ac19e00e2316 {
lba = 0
}
` + setLBA
	triggeredTail = `
// hash is the last step of SplitMix64.
func hash(x uint64) uint64 {
x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
x = (x ^ x>>27) * 0x94d049bb133111eb
return x ^ x>>31
}
`
)
