-- Success has no line for a durable write to a device not trusted with FUA.

operation WRITE(lba, len, buf, durable)
  observe queue.free, dma.grant[buf]
  permit
    op = WRITE
    lba = req.lba
    len = req.len
    dma = req.buf
    fua = req.durable
    slot in queue.free
  outcome
    ok when not req.durable or device.trusts_fua -> req.done
    EIO -> req.failed
