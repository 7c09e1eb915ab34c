//go:build linux && (amd64 || arm64)

package process

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/mediator/confine"
)

// evaluate runs a filter as the kernel would, so that no dangerous call need be made.
func evaluate(t *testing.T, filter []unix.SockFilter, held heldCall) uint32 {
	data, _ := binary.Append(nil, binary.LittleEndian, held)
	data = data[16:] // struct seccomp_data
	var value uint32
	for at := 0; ; at++ {
		switch step := filter[at]; step.Code {
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			value = binary.LittleEndian.Uint32(data[step.K:])
		case unix.BPF_ALU | unix.BPF_AND | unix.BPF_K:
			value &= step.K
		case unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K:
			if step.Code&0xf0 == unix.BPF_JEQ && value == step.K || step.Code&0xf0 == unix.BPF_JGT && value > step.K {
				at += int(step.Jt)
			} else {
				at += int(step.Jf)
			}
		case unix.BPF_RET | unix.BPF_K:
			return step.K
		default:
			t.Fatalf("instruction %#x", step.Code)
		}
	}
}

func TestTheFilterTakesOnlyWhatTheRulesName(t *testing.T) {
	named, always := map[string]bool{}, map[string]bool{}
	for _, r := range rules {
		for name := range strings.FieldsSeq(r.calls) {
			assert.Contains(t, arch.X86_64.SyscallNames, name)
			named[name] = true
			always[name] = always[name] || r.action == allow && r.values == nil
		}
	}
	filter := assemble(rules, hold)
	// An argument is given every call's number, lest a rule take the one for the other.
	for number := range int32(512) {
		name := native.SyscallNumbers[int(number)]
		for a := range uint64(512) {
			if !named[name] && a > 8 {
				break
			}
			action := evaluate(t, filter, heldCall{Number: number, Arch: uint32(native.ID), Arguments: [6]uint64{a, a, a, a, a, a}})
			if !named[name] && action != hold || always[name] && action != allow ||
				name == "prctl" && action == allow || name == "sendmsg" && a != reportFD && action != hold {
				t.Fatalf("%s (%d) with arguments of %d gets %#x", name, number, a, action)
			}
		}
		for _, foreign := range []heldCall{{Number: number, Arch: uint32(arch.I386.ID)}, {Number: number | 1<<30, Arch: uint32(native.ID)}} {
			assert.EqualValues(t, hold, evaluate(t, filter, foreign))
			_, err := new(supervisor).decide(foreign)
			requireFailure(t, err, confine.Escape, "unknown here")
		}
	}
}

func TestTheJudgeLetsOnOnlyThreadsAndSignalsToSelf(t *testing.T) {
	const pid, thread = 1 << 30, 1<<30 + 1 // Past any real id.
	var let []string
	for number := range int32(512) {
		for i, first := range []uint64{pid, thread, threadFlags, 0, 1, ^uint64(0), ^uint64(pid - 1), threadFlags | unix.CLONE_VFORK, threadFlags | unix.CLONE_NEWUSER, threadFlags &^ unix.CLONE_THREAD} {
			j := supervisor{pid: pid, maxThreads: 2}
			if errno, err := j.decide(heldCall{Thread: thread, Number: number, Arch: uint32(native.ID), Arguments: [6]uint64{first}}); errno == 0 && err == nil {
				let = append(let, native.SyscallNumbers[int(number)]+" "+[]string{"self", "caller", "thread", "other"}[min(i, 3)])
			}
		}
	}
	assert.ElementsMatch(t, []string{"clone thread", "kill self", "tgkill self", "tkill self", "tkill caller"}, let)
}
