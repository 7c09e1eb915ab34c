-- The permit reads the grant, which is not observed.

operation WRITE(lba, len, buf, durable)
  observe queue.free
  permit
    op = WRITE
    lba = req.lba
    len = req.len
    dma = req.buf
    fua = req.durable
    slot in queue.free
  outcome
    ok when not req.durable or device.trusts_fua -> req.done
    ok otherwise -> req.failed
    EIO -> req.failed
