-- Weakened on purpose: what an IOMMU alone enforces. Any command passes if its
-- DMA lies in granted memory. An IOMMU never sees an LBA, so a write asked for
-- at 100 may land at 200.

version 1

-- Wrong commands reach the device here, so every error is an outcome.
status EIO = 0x001 .. 0x7ff

operation READ(lba, len, buf)
  observe queue.free, dma.granted, req.progress
  permit when req.left > 0
    dma in dma.granted
    slot in queue.free
    others = any
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)

operation WRITE(lba, len, buf, durable)
  observe queue.free, dma.granted, req.progress, req.all_fua
  permit when req.left > 0
    dma in dma.granted
    slot in queue.free
    others = any
  outcome
    ok when req.left = 0 and (not req.durable or (req.all_fua and device.trusts_fua)) -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)
  permit when req.left = 0  -- where an honest driver flushes
    dma in dma.granted
    slot in queue.free
    others = any
  outcome
    ok -> req.done
    EIO -> req.failed

operation FLUSH()
  observe queue.free, dma.granted
  permit
    dma in dma.granted
    slot in queue.free
    others = any
  outcome
    ok -> req.done
    EIO -> req.failed

operation WRITE_ZEROES(lba, len, durable)
  observe queue.free, dma.granted, req.progress, req.all_fua
  permit when req.left > 0
    dma in dma.granted
    slot in queue.free
    others = any
  outcome
    ok when req.left = 0 and (not req.durable or (req.all_fua and device.trusts_fua)) -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)
  permit when req.left = 0  -- where an honest driver flushes
    dma in dma.granted
    slot in queue.free
    others = any
  outcome
    ok -> req.done
    EIO -> req.failed

operation DISCARD(lba, len)
  observe queue.free, dma.granted, req.progress
  permit when req.left > 0
    dma in dma.granted
    slot in queue.free
    others = any
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed
    short(n) -> req.partial(n)
