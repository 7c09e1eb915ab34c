package tape

import (
	"bytes"
	"math/rand/v2"
)

// Plain returns the plainest tape with a whole record for so many requests.
func Plain(requests int) []byte {
	return bytes.Repeat([]byte{plainByte}, headerBytes+requests*recordBytes)
}

// Random returns a tape of up to so many requests, in which all, half or a third of the bytes are noise.
func Random(seed uint64, requests int) []byte {
	random, tape := rand.New(rand.NewPCG(seed, 0)), Plain(requests)
	tape, odds := tape[:random.IntN(len(tape))], 1+random.IntN(3)
	for i := range tape {
		if random.IntN(odds) == 0 {
			tape[i] = byte(random.Uint32())
		}
	}
	return tape
}
