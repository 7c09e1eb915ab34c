package model_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

// One controller serves all seeds, so this also shows that Renew leaves nothing.
func TestMediaAgreesWithAReplayedHistory(t *testing.T) { replayHistories(t, func(*testDevice) {}) }

func TestCompactionChangesNothingThatIsRead(t *testing.T) {
	replayHistories(t, func(d *testDevice) { d.Compact() })
}

func replayHistories(t *testing.T, afterChange func(*testDevice)) {
	const capacity = 400
	type change struct {
		lba     int
		text    string
		durable bool
	}
	d := newDevice(t, manual)
	for seed := range uint64(20) {
		d.renew(manual)
		random := choice.Seed(seed)
		var history []change
		for range 500 {
			c := change{lba: random.Between(0, capacity-8), text: "abcdefghijklmnop"[random.Between(0, 8):][:random.Between(1, 8)]}
			switch lba, blocks := nvme.LBA(c.lba), nvme.Blocks(len(c.text)); random.Between(0, 30) {
			case 0:
				d.succeed(d.flush())
				for i := range history {
					history[i].durable = true
				}
				continue
			case 1:
				keep, unflushed := random.Uint64(), -1
				d.PowerCut(keep, 0)
				d.reset()
				for i := range history {
					if !history[i].durable {
						unflushed++
						history[i].durable = keep>>(unflushed%64)&1 != 0
					}
				}
				history = slices.DeleteFunc(history, func(c change) bool { return !c.durable })
				continue
			case 2, 3, 4:
				c.text = strings.Repeat("#", len(c.text))
				d.succeed(d.discard(nvme.Range{LBA: lba, Blocks: blocks}))
			case 5, 6, 7, 8:
				c.durable = true
				d.succeed(withFUA(d.write(lba, c.text)))
			default:
				d.succeed(d.write(lba, c.text))
			}
			history = append(history, c)
			afterChange(d)
		}
		want := []byte(strings.Repeat(".", capacity))
		for _, c := range history {
			copy(want[c.lba:], c.text)
		}
		require.Equal(t, string(want), d.media(0, capacity), "seed %d", seed)
	}
}

// The model keeps a write whose blocks each repeat a pattern in another way than the rest.
func TestEveryByteReadsAsItWasWritten(t *testing.T) {
	const capacity, tornFirstBlock = 24, 1<<63 | 1
	d, random := newDevice(t, manual), choice.Seed(1)
	memory, want := device.NewPages(2), make([]byte, capacity*blockBytes)
	address, err := d.Map(memory, device.Read|device.Write)
	require.NoError(t, err)
	transfer := func(opcode nvme.Opcode) (command *nvme.Command, buffer, media []byte) {
		lba, blocks, offsetBytes := random.Between(0, capacity-8), random.Between(1, 8), 4*random.Between(0, 1023)
		command = d.command(opcode, nvme.LBA(lba), nvme.Blocks(blocks))
		command.SetPRP1(nvme.IOVA(address) + nvme.IOVA(offsetBytes))
		command.SetPRP2(nvme.IOVA(address) + nvme.PageBytes)
		return withFUA(command), memory[offsetBytes:][:blocks*blockBytes], want[lba*blockBytes:][:blocks*blockBytes]
	}
	for range 2000 {
		write, buffer, media := transfer(nvme.OpWrite)
		for i := range buffer {
			if buffer[i] = byte(random.Uint64()); i%blockBytes >= 32 {
				buffer[i] = buffer[i-32]
			}
		}
		if random.OneIn(2) {
			buffer[random.Between(0, len(buffer)-1)]++
		}
		if write.Blocks() > manual.AtomicBlocks && random.OneIn(4) {
			d.run(write, model.Execution{Status: nvme.StatusWriteFault, Pattern: tornFirstBlock})
			copy(media, buffer[:blockBytes/2])
		} else {
			d.succeed(write)
			copy(media, buffer)
		}
		if random.OneIn(8) {
			d.Compact()
		}
		read, buffer, media := transfer(nvme.OpRead)
		d.succeed(read)
		require.Equal(t, media, buffer)
	}
}

func TestManyMappingsComeAndGo(t *testing.T) {
	d, random := newDevice(t, model.Config{Scatter: 7}), choice.Seed(1)
	var live []device.IOVA
	for range 5000 {
		address, err := d.Map(d.page, device.Read)
		require.NoError(t, err)
		live = append(live, address)
		if i := random.Between(0, 2*len(live)); i < len(live) {
			require.NoError(t, d.Unmap(live[i]))
			require.Error(t, d.Unmap(live[i]))
			live = slices.Delete(live, i, i+1)
		}
	}
	assert.Less(t, slices.Min(live), device.IOVA(1<<32))
	assert.Greater(t, slices.Max(live), device.IOVA(1<<32))
}

// sendGarbage sends nearly legal commands and values through both queues and the registers, and
// returns all that came back.
func sendGarbage(d *testDevice, seed uint64) (statuses []nvme.Status, media string) {
	random := choice.Seed(seed)
	d.renew(model.Config{Capacity: 4096, Scatter: seed, Manual: true})
	word := func() uint64 {
		return choice.Pick(&random, 0, 0, 1, random.Below(64), uint64(d.address), uint64(d.address), uint64(d.address)+8*random.Below(512), random.Uint64(), 1<<64-1)
	}
	for i := 0; i < len(d.page); i += 8 {
		binary.LittleEndian.PutUint64(d.page[i:], word())
	}
	for range 100 {
		command := d.command(nvme.Opcode(random.Below(26)), nvme.LBA(word()), nvme.Blocks(word()+1))
		command.SetPRP2(nvme.IOVA(word()))
		command.SetQword(2*random.Between(0, 7), word())
		if random.OneIn(8) {
			completion, _ := d.host.Admin(*command, nil)
			statuses = append(statuses, completion.Status())
			continue
		}
		d.submit(1, command)
		d.Execute(1, model.Execution{Status: nvme.Status(random.Below(2)), Pattern: word(), Lie: model.Lie(random.Below(7))})
		d.Complete(1)
		completion, arrived := d.host.Poll()
		if statuses = append(statuses, completion.Status()); !arrived {
			d.reset()
		}
	}
	for range 100 {
		register := choice.Pick(&random, random.Below(16), 0x400+random.Below(5), 0x400+random.Below(5))
		d.WriteRegister(device.Register(4*register), uint32(word()))
		d.Complete(1)
		d.ReadRegister(nvme.RegCSTS)
	}
	d.PowerCut(word(), word())
	return statuses, d.media(0, 128)
}

func TestGarbageGivesTheSameAnswersNewOrRenewed(t *testing.T) {
	used := newDevice(t, manual)
	var seen []nvme.Status
	for seed := range uint64(300) {
		statuses, media := sendGarbage(used, seed)
		freshStatuses, freshMedia := sendGarbage(newDevice(t, manual), seed)
		require.Equal(t, freshStatuses, statuses, "seed %d", seed)
		require.Equal(t, freshMedia, media, "seed %d", seed)
		seen = append(seen, statuses...)
	}
	slices.Sort(seen)
	assert.Subset(t, slices.Compact(seen), []nvme.Status{
		nvme.StatusSuccess, nvme.StatusInvalidField, nvme.StatusTransferError, nvme.StatusInvalidNamespace,
		nvme.StatusPRPOffset, nvme.StatusLBARange, nvme.StatusInvalidQueueID, nvme.StatusSizeLimit,
	})
}
