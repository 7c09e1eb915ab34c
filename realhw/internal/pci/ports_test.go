package pci

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	otherBDF   = "0000:02:00.0"
	otherPort  = "sys/bus/pci/devices/" + otherBDF + "/"
	otherNVMe  = otherPort + "nvme/nvme4/"
	otherMount = "proc/self/mountinfo=1 0 259:7 / /data rw - ext4 /dev/nvme4n1 rw"
)

// withOtherPort has a second controller of the same kind, whose disk is nvme4n1.
func withOtherPort(t *testing.T, changes ...string) (System, Controller) {
	s := fakeSystem(t, slices.Concat([]string{
		otherPort + "class=0x010802", otherPort + "vendor=0x144d", otherPort + "device=0xa808", otherPort + "driver->" + drivers + "nvme",
		otherNVMe + "serial=S1", otherNVMe + "nvme4n1/nsid=1", block + "nvme4n1/dev=259:7", "dev/nvme4n1=",
	}, changes)...)
	c, err := s.Inspect(bdf)
	require.NoError(t, err)
	return s, c
}

func TestAUseThroughAnotherControllerCounts(t *testing.T) {
	const otherSerial, virtual = otherNVMe + "serial=S2", otherPort + "physfn->" + drive
	for says, changes := range map[string][]string{
		"nvme4n1 is mounted on /data, through the controller 0000:02:00.0": {otherMount},
		"nvme4n1 is in use as swap":                                        {"proc/swaps=Filename Type\n/dev/nvme4n1 partition"},
		"nvme4n1 is held by dm-0":                                          {block + "nvme4n1/holders/dm-0="},
		"cannot tell whether nvme4n1":                                      {"-dev/nvme4n1"},
		"nvme4n1 is mounted on /data":                                      {otherMount, otherNVMe + "state=resetting"},
		"nvme4n1 is mounted on":                                            {otherMount, otherSerial, otherNVMe + "subsysnqn=nqn.a", drive + "nvme/nvme3/subsysnqn=nqn.a"},
		"nvme4n1 is mounted":                                               {otherMount, otherSerial, virtual},
		"vfio-pci has 0000:02:00.0":                                        {virtual, "-" + otherNVMe, otherPort + "driver->" + drivers + "vfio-pci"},
		"through nvme4 of":                                                 {otherMount, "-" + otherPort, "sys/class/nvme/nvme4/serial=S1", "sys/class/nvme/nvme4/nvme4c4n1/nsid=1"},
		"through nvme-subsys4 of": {otherMount, "-" + otherPort,
			"sys/class/nvme-subsystem/nvme-subsys4/serial=S1", "sys/class/nvme-subsystem/nvme-subsys4/nvme4n1/nsid=1"},
	} {
		s, c := withOtherPort(t, changes...)
		assert.ErrorContains(t, c.Refusal(), says)
		_, err := s.Bind(bdf)
		assert.ErrorContains(t, err, says)
	}
}

func TestAnIdlePortOrAnotherDriveIsNoObstacle(t *testing.T) {
	for _, changes := range [][]string{
		nil, {otherMount, otherNVMe + "serial=S2"}, {otherMount, otherNVMe + "serial=", drive + "nvme/nvme3/serial="},
	} {
		_, c := withOtherPort(t, changes...)
		assert.NoError(t, c.Refusal(), changes)
	}
}

func TestAPortThatVFIOHasIsSettledByItsIdentity(t *testing.T) {
	s, c := withOtherPort(t, otherMount, otherNVMe+"subsysnqn=nqn.a", drive+"driver->"+drivers+"vfio-pci", "-"+drive+"nvme")
	listed, err := s.List()
	require.NoError(t, err)
	require.Len(t, listed[0].Obstacles, 1)
	assert.Equal(t, PossiblePort, listed[0].Obstacles[0].Kind)
	assert.NoError(t, listed[0].Refusal())
	assert.NoError(t, s.InUse(c, Identity{Serial: "S2", Subsystem: "nqn.b"}))
	assert.ErrorContains(t, s.InUse(c, Identity{Serial: "S1  "}), "mounted on /data")
	assert.ErrorContains(t, s.InUse(c, Identity{Serial: "S2", Subsystem: "nqn.a"}), "mounted on /data")
}
