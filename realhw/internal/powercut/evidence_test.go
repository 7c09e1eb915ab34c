package powercut

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doorbell/doorbell/realhw/internal/drive"
)

func TestCountersThatDenyACutAreBelieved(t *testing.T) {
	const lostWrites, keptWrites = true, false
	before, rebooted := &drive.Health{PowerCycles: 50, UnsafeShutdowns: 7}, &drive.Health{PowerCycles: 51, UnsafeShutdowns: 7}
	assert.Empty(t, Signs{before: before, after: before}.evidence(lostWrites), "data lost with the power on")
	assert.Empty(t, Signs{before: before, after: rebooted}.evidence(keptWrites), "an orderly reboot")
	assert.NotEmpty(t, Signs{before: before, after: rebooted}.evidence(lostWrites))
	assert.NotEmpty(t, Signs{before: before, after: rebooted, Registers: "all ones"}.evidence(keptWrites))
	assert.NotEmpty(t, Signs{before: new(drive.Health), after: new(drive.Health)}.evidence(lostWrites))
}
