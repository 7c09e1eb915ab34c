-- Weakened on purpose: what a device-safety monitor enforces. Any well-formed
-- command on a legal range passes, whichever request it is proposed for. The
-- monitor never sees the request, so a write asked for at 100 may land at 200.
--
-- Every permit is the same. A field whose lines do not apply must be zero.

version 1

-- Wrong commands reach the device here, so every error is an outcome.
status EIO = 0x001 .. 0x7ff

operation READ(lba, len, buf)
  observe queue.free, dma.granted, req.progress
  permit when req.left > 0
    op in {READ, WRITE, FLUSH, WRITE_ZEROES, DISCARD}
    len in 1 .. min(device.limit, device.blocks) when op != FLUSH
    lba in 0 .. device.blocks - len when op != FLUSH
    dma in dma.granted when op != FLUSH and op != WRITE_ZEROES
    fua in 0 .. 1 when op != FLUSH and op != DISCARD
    ranges in 1 .. 256 when op = DISCARD
    deallocate in 0 .. 1 when op = DISCARD
    slot in queue.free
    overlap = any
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)

operation WRITE(lba, len, buf, durable)
  observe queue.free, dma.granted, req.progress, req.all_fua
  permit when req.left > 0
    op in {READ, WRITE, FLUSH, WRITE_ZEROES, DISCARD}
    len in 1 .. min(device.limit, device.blocks) when op != FLUSH
    lba in 0 .. device.blocks - len when op != FLUSH
    dma in dma.granted when op != FLUSH and op != WRITE_ZEROES
    fua in 0 .. 1 when op != FLUSH and op != DISCARD
    ranges in 1 .. 256 when op = DISCARD
    deallocate in 0 .. 1 when op = DISCARD
    slot in queue.free
    overlap = any
  outcome
    ok when req.left = 0 and (not req.durable or (req.all_fua and device.trusts_fua)) -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)
  permit when req.left = 0  -- where an honest driver flushes
    op in {READ, WRITE, FLUSH, WRITE_ZEROES, DISCARD}
    len in 1 .. min(device.limit, device.blocks) when op != FLUSH
    lba in 0 .. device.blocks - len when op != FLUSH
    dma in dma.granted when op != FLUSH and op != WRITE_ZEROES
    fua in 0 .. 1 when op != FLUSH and op != DISCARD
    ranges in 1 .. 256 when op = DISCARD
    deallocate in 0 .. 1 when op = DISCARD
    slot in queue.free
    overlap = any
  outcome
    ok -> req.done
    EIO -> req.failed

operation FLUSH()
  observe queue.free, dma.granted
  permit
    op in {READ, WRITE, FLUSH, WRITE_ZEROES, DISCARD}
    len in 1 .. min(device.limit, device.blocks) when op != FLUSH
    lba in 0 .. device.blocks - len when op != FLUSH
    dma in dma.granted when op != FLUSH and op != WRITE_ZEROES
    fua in 0 .. 1 when op != FLUSH and op != DISCARD
    ranges in 1 .. 256 when op = DISCARD
    deallocate in 0 .. 1 when op = DISCARD
    slot in queue.free
    overlap = any
  outcome
    ok -> req.done
    EIO -> req.failed

operation WRITE_ZEROES(lba, len, durable)
  observe queue.free, dma.granted, req.progress, req.all_fua
  permit when req.left > 0
    op in {READ, WRITE, FLUSH, WRITE_ZEROES, DISCARD}
    len in 1 .. min(device.limit, device.blocks) when op != FLUSH
    lba in 0 .. device.blocks - len when op != FLUSH
    dma in dma.granted when op != FLUSH and op != WRITE_ZEROES
    fua in 0 .. 1 when op != FLUSH and op != DISCARD
    ranges in 1 .. 256 when op = DISCARD
    deallocate in 0 .. 1 when op = DISCARD
    slot in queue.free
    overlap = any
  outcome
    ok when req.left = 0 and (not req.durable or (req.all_fua and device.trusts_fua)) -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)
  permit when req.left = 0  -- where an honest driver flushes
    op in {READ, WRITE, FLUSH, WRITE_ZEROES, DISCARD}
    len in 1 .. min(device.limit, device.blocks) when op != FLUSH
    lba in 0 .. device.blocks - len when op != FLUSH
    dma in dma.granted when op != FLUSH and op != WRITE_ZEROES
    fua in 0 .. 1 when op != FLUSH and op != DISCARD
    ranges in 1 .. 256 when op = DISCARD
    deallocate in 0 .. 1 when op = DISCARD
    slot in queue.free
    overlap = any
  outcome
    ok -> req.done
    EIO -> req.failed

operation DISCARD(lba, len)
  observe queue.free, dma.granted, req.progress
  permit when req.left > 0
    op in {READ, WRITE, FLUSH, WRITE_ZEROES, DISCARD}
    len in 1 .. min(device.limit, device.blocks) when op != FLUSH
    lba in 0 .. device.blocks - len when op != FLUSH
    dma in dma.granted when op != FLUSH and op != WRITE_ZEROES
    fua in 0 .. 1 when op != FLUSH and op != DISCARD
    ranges in 1 .. 256 when op = DISCARD
    deallocate in 0 .. 1 when op = DISCARD
    slot in queue.free
    overlap = any
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)
