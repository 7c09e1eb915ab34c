-- WRITE_ZEROES goes as a WRITE of a zeroed buffer, which looks like any other.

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
    ok otherwise -> req.failed
    EIO -> req.failed

operation WRITE_ZEROES(lba, len, buf, durable)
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
    ok otherwise -> req.failed
    EIO -> req.failed
