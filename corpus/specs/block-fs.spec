-- A file system, mediated below its own interface: the requests are MKDIR and
-- UNLINK, but the effects are block writes. It is here to be checked, and cannot
-- run. It fails the three conditions that altitude settles:
--
--   legibility       a write to a metadata block could be either operation
--   observability    no block request carries the caller or the directory
--   correlatability  an operation is several writes, and nothing ties them to it

version 1

state caller.uid, directory.owner
state fs.first_metadata_block, fs.last_metadata_block

operation MKDIR(path, mode)
  observe queue.free, dma.granted, req.progress

  -- A bitmap, an inode and a directory block, wherever the file system keeps them.
  permit when caller.uid = directory.owner
    op = WRITE
    lba in fs.first_metadata_block .. fs.last_metadata_block
    len = 1
    dma in dma.granted
    slot in queue.free
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed

  -- Anyone else gets as far as the look-up.
  permit when caller.uid != directory.owner
    op = READ
    lba in fs.first_metadata_block .. fs.last_metadata_block
    len = 1
    dma in dma.granted
    slot in queue.free
  outcome
    ok -> req.failed
    EIO -> req.failed

operation UNLINK(path)
  observe queue.free, dma.granted, req.progress

  permit when caller.uid = directory.owner
    op = WRITE
    lba in fs.first_metadata_block .. fs.last_metadata_block
    len = 1
    dma in dma.granted
    slot in queue.free
  outcome
    ok when req.left = 0 -> req.done
    ok otherwise -> req.pending
    EIO -> req.failed

  permit when caller.uid != directory.owner
    op = READ
    lba in fs.first_metadata_block .. fs.last_metadata_block
    len = 1
    dma in dma.granted
    slot in queue.free
  outcome
    ok -> req.failed
    EIO -> req.failed

operation SYNC()
  observe queue.free

  permit
    op = FLUSH
    slot in queue.free
  outcome
    ok -> req.done
    EIO -> req.failed
