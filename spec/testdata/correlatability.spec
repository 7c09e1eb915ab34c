-- Overlapping writes may be outstanding together.

operation WRITE(lba, len, buf, durable)
  observe queue.free, dma.grant[buf]
  permit
    op = WRITE
    lba = req.lba
    len = req.len
    dma = req.buf
    fua = req.durable
    slot in queue.free
    overlap = any
  outcome
    ok when not req.durable or device.trusts_fua -> req.done
    ok otherwise -> req.failed
    EIO -> req.failed
