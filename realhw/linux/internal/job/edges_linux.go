package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
)

// The built-in test's other stages are one request deep for each worker, and of ordinary sizes. These go
// to the edges of what a driver must handle. They have volumes of their own, which no power cut is to keep.

// maxDepth bounds how many requests are sent at once to fill a queue.
const maxDepth = 500

// edgePages are the lengths at which a transfer needs another kind of PRP2, or a second list, with the powers of two at which drivers change pools.
var edgePages = []int{1, 2, 3, 8, 9, 16, 17, 32, 33, 34, 64, 65, 66, 128, 129, 256, 257, 512, 513, 514, 1024}

func (t *builtIn) testEdges() bool {
	var workers []*worker
	for i := range edgeWorkers {
		s, err := openRawStore(t.disk.node(), int64(t.SizeBytes)-RawBytes+int64(i)*edgeVolumeBytes, maxDepth)
		if err != nil {
			return t.report(Case{Name: "long transfers"}, err)
		}
		defer s.device.Close()
		v := newVolume(fmt.Sprint("raw stretch ", 1+rawWorkers+i), uint32(100+i), t.BlockBytes, edgeVolumeBytes)
		workers = append(workers, newWorker(v, s, t.Seed, t.HasFinalErrors))
	}
	readAll := func(w *worker) error { _, err := w.readAll(false); return err }
	return t.report(Case{Name: "long transfers"}, cmp.Or(t.allowLongTransfers(workers), together(workers, (*worker).sweepLengths))) &&
		t.report(Case{Name: "long zeroes"}, t.zeroFarAndWide()) &&
		t.report(Case{Name: "full queues"}, together(workers, func(w *worker) error { return cmp.Or(w.fillQueue(maxDepth, func() {}), readAll(w)) })) &&
		t.report(Case{Name: "one request at a time"}, together(workers[:1], func(w *worker) error { return w.goRoundQueue(t.disk.tags()) })) &&
		t.report(Case{Name: "merged discards"}, cmp.Or(t.discardAtOnce(workers[0], workers[1]), together(workers, readAll)))
}

// allowLongTransfers raises Linux's limit to the driver's. It gives the workers huge pages, since a request may have only so many pieces.
func (t *builtIn) allowLongTransfers(workers []*worker) error {
	const hugePageBytes, memoryBytes = 2 << 20, 6 << 20
	limit, err := os.ReadFile(t.disk.attribute("queue/max_hw_sectors_kb"))
	if err == nil {
		err = errors.Join(os.WriteFile(t.disk.attribute("queue/max_sectors_kb"), limit, 0),
			os.WriteFile("/proc/sys/vm/nr_hugepages", fmt.Append(nil, len(workers)*memoryBytes/hugePageBytes), 0))
	}
	for _, w := range workers {
		if err == nil {
			w.memory, err = unix.Mmap(-1, 0, memoryBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_HUGETLB)
		}
	}
	return err
}

// sweepLengths writes each length a few times, from buffers at several offsets, and reads it back. Two workers
// do so at once, so that a list which overruns its memory meets another.
func (w *worker) sweepLengths() error {
	for _, pages := range edgePages {
		for range max(1, min(4, 256/pages)) {
			w.LastWrite++
			op := operation{kind: write, blocks: pages * device.PageBytes / w.BlockBytes, version: w.LastWrite}
			op.first = w.source.Between(0, len(w.Blocks)-op.blocks)
			if err := w.doAndCheck(op, true); err != nil {
				return err
			}
		}
	}
	return w.sweepAlignments()
}

// sweepAlignments writes from buffers that start inside a block's worth of memory. The kernel may refuse each.
func (w *worker) sweepAlignments() error {
	for _, skewBytes := range []int{1, 2, 4, 12, 256, 508} {
		op := w.draw([]kind{write})
		data := w.memory[skewBytes:][:op.blocks*w.BlockBytes]
		w.fill(data, op.first, op.version)
		failure := w.store.write(data, int64(op.first*w.BlockBytes), false)
		if errors.Is(failure, unix.EINVAL) {
			w.expect(op, false)
		} else if err := w.expectAll([]operation{op}, []error{failure}); err != nil {
			return err
		}
	}
	_, err := w.readAll(false)
	return err
}

// zeroFarAndWide zeroes more blocks than one command can count, where the file system is yet to be made. It samples them.
func (t *builtIn) zeroFarAndWide() error {
	s, err := openRawStore(t.disk.partition(1), 0, 1)
	if err != nil {
		return err
	}
	defer s.device.Close()
	w := newWorker(newVolume("the start of the disk", 99, device.PageBytes, FileSystemBytes), s, t.Seed, false)
	const stepPages = 255
	end := len(w.Blocks) - len(w.Blocks)%stepPages
	for page := 0; page <= end; page += stepPages {
		w.LastWrite++
		err = cmp.Or(err, w.doAndCheck(operation{kind: write, first: page, blocks: 1, version: w.LastWrite}, false))
	}
	err = cmp.Or(err, w.doAndCheck(operation{kind: writeZeroes, first: 1, blocks: end - 1}, false))
	for page := 0; page <= end && err == nil; page += stepPages {
		_, err = w.readBack(page, page+1, false)
	}
	return err
}

// spread returns operations on every other page, which the kernel cannot join end to end.
func (w *worker) spread(kind kind, count int) (ops []operation) {
	pageBlocks := device.PageBytes / w.BlockBytes
	for i := range count {
		op := operation{kind: kind, first: 2 * i * pageBlocks, blocks: pageBlocks}
		if kind == write {
			w.LastWrite++
			op.version = w.LastWrite
		}
		ops = append(ops, op)
	}
	return ops
}

// fillQueue sends so many writes at once, and calls meanwhile before it waits for them.
func (w *worker) fillQueue(count int, meanwhile func()) error {
	s, ops := w.store.(*rawStore), w.spread(write, count)
	var requests []*aioRequest
	for i, op := range ops {
		data := w.memory[i*device.PageBytes:][:device.PageBytes]
		w.fill(data, op.first, op.version)
		requests = append(requests, newAIOWrite(s.device, data, s.start+int64(op.first*w.BlockBytes), 0))
	}
	err := s.aio.submit(requests...)
	if meanwhile(); err != nil {
		return err
	}
	errs, err := s.aio.await(requests...)
	return cmp.Or(err, w.expectAll(ops, errs))
}

func (w *worker) expectAll(ops []operation, errs []error) (err error) {
	for i, failure := range errs {
		w.expect(ops[i], failure == nil)
		err = cmp.Or(err, w.excuse(failure, string(ops[i].kind), ops[i].first))
	}
	return err
}

// goRoundQueue passes the end of a queue with no later command to ring its doorbell or raise its interrupt.
func (w *worker) goRoundQueue(tags int) error {
	for i := range tags + 2 {
		if _, err := w.readBack(i, i+1, false); err != nil {
			return err
		}
	}
	return nil
}

// discardAtOnce has Linux make one command with several ranges. Its deadline scheduler does that with
// discards that wait behind a full queue. Each needs a partition of its own, since one takes them in turn.
func (t *builtIn) discardAtOnce(w, filler *worker) (err error) {
	const count, firstPartition = 8, 3
	// Without that scheduler the discards are still tested, one to a command.
	_ = os.WriteFile(t.disk.attribute("queue/scheduler"), []byte("mq-deadline"), 0)
	defer os.WriteFile(t.disk.attribute("queue/scheduler"), []byte("none"), 0)
	ops, errs, isFull := w.spread(discard, count), make([]error, count), make(chan struct{})
	var running sync.WaitGroup
	for i, op := range ops {
		var part *os.File
		if err = t.disk.addPartition(firstPartition+i, w.store.(*rawStore).start+int64(op.first*w.BlockBytes), device.PageBytes); err == nil {
			part, err = os.OpenFile(t.disk.partition(firstPartition+i), os.O_WRONLY, 0)
		}
		if err != nil {
			return err
		}
		running.Go(func() {
			pinErr := pin(int(filler.ID))
			<-isFull
			errs[i] = errors.Join(pinErr, (&rawStore{device: part}).discard(0, device.PageBytes), part.Close())
		})
	}
	err = together([]*worker{filler}, func(*worker) error { return filler.fillQueue(t.disk.tags(), func() { close(isFull) }) })
	running.Wait()
	return cmp.Or(err, w.expectAll(ops, errs))
}

// tags is how many requests one of the driver's queues takes, up to maxDepth.
func (d disk) tags() int {
	text, _ := os.ReadFile(d.attribute("mq/0/nr_tags"))
	count, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return min(cmp.Or(count, maxDepth), maxDepth)
}
