-- FUA is optional, and nothing makes up for its absence.

operation WRITE(lba, len, buf, durable)
  observe queue.free, dma.grant[buf]
  permit
    op = WRITE
    lba = req.lba
    len = req.len
    dma = req.buf
    fua in 0 .. req.durable
    slot in queue.free
  outcome
    ok when not req.durable or device.trusts_fua -> req.done
    ok otherwise -> req.failed
    EIO -> req.failed
