-- The least that is useful: one request, which is one command. It has no flush
-- and no FUA, so of the six conditions it fails explicit durability.

version 1

operation WRITE(lba, len, buf)
  observe queue.free, dma.grant[buf]
  permit
    op = WRITE
    lba = req.lba        -- the client said where,
    len = req.len        -- how much
    dma = req.buf        -- and from what memory
    slot in queue.free   -- all that is left for the driver to decide
  outcome
    ok -> req.done
    EIO -> req.failed
    short(n) -> req.partial(n)
