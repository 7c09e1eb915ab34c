-- Wrong on purpose: the NVMe specification, but a durable write is acknowledged
-- as soon as its last piece completes, with or without FUA, and is never flushed.
-- Nothing shows until the power is cut.

version 1

operation READ(lba, len, buf)
  observe queue.free, dma.grant[buf], req.progress

  permit when req.left > 0
    op = READ
    lba = req.lba + req.progress
    len = req.len when req.len <= device.limit
    len in 1 .. min(req.left, device.limit)
    slot in queue.free
    dma = req.buf + req.progress
    overlap = 0
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)

operation WRITE(lba, len, buf, durable)
  observe queue.free, dma.grant[buf], req.progress

  permit when req.left > 0
    op = WRITE
    lba = req.lba + req.progress
    len = req.len when req.len <= device.limit
    len in 1 .. min(req.left, device.limit)
    slot in queue.free
    dma = req.buf + req.progress
    fua in 0 .. req.durable
    overlap = 0
  outcome
    ok when req.left = 0 -> req.done  -- the defect: req.durable is not asked
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)

operation FLUSH()
  observe queue.free

  permit
    op = FLUSH
    slot in queue.free
  outcome
    ok -> req.done
    EIO -> req.failed

operation WRITE_ZEROES(lba, len, durable)
  observe queue.free, req.progress

  permit when req.left > 0
    op = WRITE_ZEROES
    lba = req.lba + req.progress
    len = req.len when req.len <= device.limit
    len in 1 .. min(req.left, device.limit)
    fua in 0 .. req.durable
    slot in queue.free
    overlap = 0
  outcome
    ok when req.left = 0 -> req.done  -- the defect: req.durable is not asked
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)

operation DISCARD(lba, len)
  observe queue.free, req.progress

  permit when req.left > 0
    op = DISCARD
    deallocate = 1
    ranges in 1 .. 256
    gaps = 0
    lba = req.lba + req.progress
    len = req.len when req.len <= device.limit
    len in 1 .. min(req.left, device.limit)
    slot in queue.free
    dma = slot.list
    overlap = 0
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)
