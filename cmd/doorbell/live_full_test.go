//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/internal/nbd/nbdtest"
	"github.com/doorbell/doorbell/internal/testenv"
)

const inNamespaceVariable = "DOORBELL_TEST_IN_NAMESPACE"

// isInOwnNamespace runs the test again in a process whose mounts no other can see, and returns true only there.
func isInOwnNamespace(t *testing.T) bool {
	if os.Getenv(inNamespaceVariable) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inNamespaceVariable+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := child.CombinedOutput()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		testenv.Lack(t, fmt.Errorf("a user namespace: %w", err))
	}
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// mountSmallDisk makes the folder "small", of 8 MiB.
func (f liveFolder) mountSmallDisk() {
	require.NoError(f, os.Mkdir(f.file("small"), 0o700))
	require.NoError(f, syscall.Mount("none", f.file("small"), "tmpfs", 0, "size=8m"))
	f.Cleanup(func() { assert.NoError(f, syscall.Unmount(f.file("small"), syscall.MNT_DETACH)) })
}

func (f liveFolder) fillSmallDisk() (makeRoom func()) {
	require.ErrorIs(f, os.WriteFile(f.file("small/ballast"), make([]byte, 8<<20), 0o600), syscall.ENOSPC)
	return func() { require.NoError(f, os.Remove(f.file("small/ballast"))) }
}

// writeInTurn writes blocks from the first on, round and round, and returns the first error.
func (v *blockVersions) writeInTurn(client *nbdtest.Client, writes int) error {
	for i := range writes {
		block := i % len(v.sent)
		v.sent[block]++
		if err := client.Do(nbd.Request{Command: nbd.Write, Offset: int64(block) * versionedBytes, Data: versionOfBlock(block, v.sent[block])}); err != nil {
			return err
		}
		v.answered[block] = v.sent[block]
	}
	return nil
}

func TestLiveWithNoRoomForTheImage(t *testing.T) {
	if !isInOwnNamespace(t) {
		return
	}
	f, blocks := newLiveFolder(t), newBlockVersions(1<<20)
	f.mountSmallDisk()
	s := f.serve("--image small/disk --size 1MiB --log log --log-policy never")
	client := f.dial()
	require.NoError(t, blocks.writeInTurn(client, 100))

	makeRoom := f.fillSmallDisk()
	require.ErrorIs(t, blocks.writeInTurn(client, 256), syscall.ENOSPC)
	assert.Regexp(t, "small/disk.*no space left on device", f.await(s, "the image failed")["error"])
	assert.NoError(t, client.Do(nbd.Request{Command: nbd.Flush}))
	assert.NoError(t, blocks.checkThrough(client))

	makeRoom()
	assert.NoError(t, blocks.writeInTurn(client, 256), "the same server goes on")
	assert.EqualValues(t, 1, f.end(s.terminate()).Failures)
	assert.NoError(t, blocks.check(must(os.ReadFile(f.file("small/disk")))))
	f.verifyLog("log")
}

func TestLiveWithNoRoomForTheLog(t *testing.T) {
	if !isInOwnNamespace(t) {
		return
	}
	const command = "--image disk --size 1MiB --log small/log" + smallLog
	f, blocks := newLiveFolder(t), newBlockVersions(1<<20)
	f.mountSmallDisk()
	s := f.serve(command)
	client := f.dial()
	require.NoError(t, blocks.writeInTurn(client, 100))

	makeRoom := f.fillSmallDisk()
	require.ErrorIs(t, blocks.writeInTurn(client, 100_000), syscall.ENOSPC)
	assert.Regexp(t, "small/log.*no space left on device", f.await(s, "the server failed")["error"])
	f.end(s.wait(exitInconclusive))
	f.verifyLog("small/log")

	f.fillSmallDisk()
	s = f.start("--image disk --log small/new")
	f.await(s, "no space left on device")
	f.end(s.wait(exitInconclusive))

	makeRoom()
	s = f.serve(command)
	client = f.dial()
	assert.NoError(t, blocks.checkThrough(client))
	assert.NoError(t, blocks.writeInTurn(client, 256))
	f.end(s.terminate())
	f.verifyLog("small/log")
}
