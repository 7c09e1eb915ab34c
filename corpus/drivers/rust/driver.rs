//! An NVMe driver for Doorbell that speaks version 1 of the wire form on stdin and stdout.
//!
//! Requests stand in one line, and about as many take a turn as there are slots to fill.
//! A blocked request goes back into the line, and is passed over until there is news.
//!
//! Build it with `rustc -O -C target-feature=+crt-static driver.rs`.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Write};

const VERSION: u64 = 1;
const HEADER_BYTES: usize = 8;
const MAX_FRAME_BYTES: usize = 65_536;
const PAGE_BYTES: u64 = 4096;
const LIST_PLACES: usize = 512;
const FUA: u32 = 1 << 30;
const DEALLOCATE: u32 = 1 << 2;

mod kind {
    pub const HELLO: u32 = 0x01;
    pub const DISPATCH: u32 = 0x02;
    pub const OBSERVATION: u32 = 0x03;
    pub const VERDICT: u32 = 0x04;
    pub const PROGRESS: u32 = 0x05;
    pub const TICK: u32 = 0x06;
    pub const END: u32 = 0x80;
    pub const OBSERVE: u32 = 0x81;
    pub const PROPOSE: u32 = 0x82;
}

mod reason {
    pub const ACCEPTED: u8 = 0;
    pub const FORGED: u8 = 1;
    pub const SUPERSEDED: u8 = 3;
    pub const EXPIRED: u8 = 4;
    pub const STALE: u8 = 5;
    pub const BUSY: u8 = 6;
    pub const OVER_BUDGET: u8 = 10;
    pub const STOPPED: u8 = 11;
}

type Token = [u8; 16];

/// One event with its header, so that offsets read as they do in the wire form's tables.
#[derive(Clone, Copy)]
struct Frame<'a>(&'a [u8]);

impl Frame<'_> {
    fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.0[at..at + N]);
        bytes
    }

    fn u8(self, at: usize) -> u8 {
        self.0[at]
    }

    fn bool(self, at: usize) -> bool {
        self.0[at] != 0
    }

    fn u32(self, at: usize) -> u32 {
        u32::from_le_bytes(self.bytes(at))
    }

    fn u64(self, at: usize) -> u64 {
        u64::from_le_bytes(self.bytes(at))
    }

    fn addresses(self, at: usize, count: usize) -> Vec<u64> {
        (0..count).map(|i| self.u64(at + 8 * i)).collect()
    }
}

/// The frames that answer one event.
#[derive(Default)]
struct Answer(Vec<u8>);

impl Answer {
    fn frame(&mut self, kind: u32, parts: &[&[u8]]) {
        let size = HEADER_BYTES + parts.iter().map(|part| part.len()).sum::<usize>();
        self.0.extend_from_slice(&(size as u32).to_le_bytes());
        self.0.extend_from_slice(&kind.to_le_bytes());
        for part in parts {
            self.0.extend_from_slice(part);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Op {
    Read,
    Write,
    Flush,
    WriteZeroes,
    Discard,
}

impl Op {
    fn decode(code: u8) -> Op {
        match code {
            1 => Op::Read,
            2 => Op::Write,
            3 => Op::Flush,
            4 => Op::WriteZeroes,
            5 => Op::Discard,
            _ => panic!("unknown operation {}", code),
        }
    }

    fn opcode(self) -> u8 {
        match self {
            Op::Flush => 0x00,
            Op::Write => 0x01,
            Op::Read => 0x02,
            Op::WriteZeroes => 0x08,
            Op::Discard => 0x09,
        }
    }
}

struct Observation {
    token: Token,
    free_slots: u64,
    done: u64,
    offset: u64,
    all_fua: bool,
    in_flight: bool,
    busy: bool,
    pages: Vec<u64>,
}

impl Observation {
    fn decode(frame: Frame) -> Observation {
        Observation {
            token: frame.bytes(16),
            free_slots: frame.u64(48),
            done: frame.u64(56),
            offset: frame.u32(64).into(),
            all_fua: frame.bool(72),
            in_flight: frame.bool(73),
            busy: frame.bool(74),
            pages: frame.addresses(80, frame.u32(68) as usize),
        }
    }
}

/// An NVMe command and its side bytes.
struct Command {
    bytes: [u8; 64],
    side: Vec<u8>,
}

impl Command {
    fn new(op: Op, slot: usize, namespace: u32) -> Command {
        let mut command = Command {
            bytes: [0; 64],
            side: Vec::new(),
        };
        command.put(0, &[op.opcode()]);
        command.put(2, &(slot as u16).to_le_bytes());
        command.put(4, &namespace.to_le_bytes());
        command
    }

    fn put(&mut self, at: usize, field: &[u8]) {
        self.bytes[at..at + field.len()].copy_from_slice(field);
    }

    fn set_extent(&mut self, lba: u64, blocks: u64, fua: bool) {
        let control = (blocks - 1) as u32 | if fua { FUA } else { 0 };
        self.put(40, &lba.to_le_bytes());
        self.put(48, &control.to_le_bytes());
    }

    /// `pages` must be exactly those that the command touches.
    fn set_prps(&mut self, pages: &[u64], offset: u64, list_pages: &[u64]) {
        self.put(24, &(pages[0] + offset).to_le_bytes());
        match &pages[1..] {
            [] => {}
            [second] => self.put(32, &second.to_le_bytes()),
            rest => {
                self.put(32, &list_pages[0].to_le_bytes());
                self.set_list(rest, list_pages);
            }
        }
    }

    fn set_list(&mut self, mut pages: &[u64], list_pages: &[u64]) {
        let mut list = Vec::new();
        // A list page gives up its last place to a link only if the rest would not fit.
        for link in &list_pages[1..] {
            if pages.len() <= LIST_PLACES {
                break;
            }
            let (here, rest) = pages.split_at(LIST_PLACES - 1);
            list.extend_from_slice(here);
            list.push(*link);
            pages = rest;
        }
        list.extend_from_slice(pages);
        self.side = list.iter().flat_map(|entry| entry.to_le_bytes()).collect();
    }

    fn set_ranges(&mut self, mut lba: u64, mut blocks: u64, list_page: u64) {
        let mut ranges = 0usize;
        while blocks > 0 {
            // A range's count has only 32 bits.
            let count = blocks.min(u32::MAX.into());
            self.side.extend_from_slice(&0u32.to_le_bytes());
            self.side.extend_from_slice(&(count as u32).to_le_bytes());
            self.side.extend_from_slice(&lba.to_le_bytes());
            lba += count;
            blocks -= count;
            ranges += 1;
        }
        self.put(24, &list_page.to_le_bytes());
        self.put(40, &[(ranges - 1) as u8]);
        self.put(44, &DEALLOCATE.to_le_bytes());
    }
}

/// What `Hello` said.
#[derive(Default)]
struct Device {
    namespace: u32,
    block_bytes: u64,
    max_transfer: u64,
    max_zeroes: u64,
    max_discard: u64,
    trust_fua: bool,
    /// One row for each slot.
    list_pages: Vec<Vec<u64>>,
}

impl Device {
    fn decode(frame: Frame) -> Device {
        let per_slot = frame.u32(52) as usize;
        Device {
            namespace: frame.u32(8),
            block_bytes: frame.u32(12).into(),
            max_transfer: frame.u64(24),
            max_zeroes: frame.u64(32),
            max_discard: frame.u64(40),
            trust_fua: frame.bool(56),
            list_pages: (0..frame.u32(48) as usize)
                .map(|slot| frame.addresses(64 + 8 * slot * per_slot, per_slot))
                .collect(),
        }
    }

    fn slots(&self) -> usize {
        self.list_pages.len()
    }

    /// The next command follows from the observation alone, so it does not matter who began
    /// the request.
    fn next_command(&self, request: &Request, seen: &Observation, slot: usize) -> Command {
        let lba = request.lba + seen.done;
        let left = request.blocks - seen.done;
        // A request that is pending with no blocks left lacks only its flush.
        let op = if left == 0 { Op::Flush } else { request.op };
        // FUA is worth its cost only where it can save that flush.
        let fua = request.durable && op != Op::Read && self.trust_fua && seen.all_fua;

        let mut command = Command::new(op, slot, self.namespace);
        match op {
            Op::Flush => {}
            Op::Read | Op::Write => {
                let blocks = left.min(self.max_transfer);
                let pages = (seen.offset + blocks * self.block_bytes).div_ceil(PAGE_BYTES);
                let pages = &seen.pages[..pages as usize];
                command.set_extent(lba, blocks, fua);
                command.set_prps(pages, seen.offset, &self.list_pages[slot]);
            }
            Op::WriteZeroes => command.set_extent(lba, left.min(self.max_zeroes), fua),
            Op::Discard => {
                command.set_ranges(lba, left.min(self.max_discard), self.list_pages[slot][0])
            }
        }
        command
    }
}

/// Counts the events that may have unblocked something. Stamping each `Observe` with it shows
/// whether news overtook a blocked answer.
type Epoch = u64;

#[derive(Clone, Copy)]
enum State {
    /// In the line, and passed over while the epoch is still the one that found it blocked.
    Waiting {
        blocked_in: Option<Epoch>,
    },
    Observing {
        asked_in: Epoch,
    },
    /// `finished` records a `Progress` that came before the verdict.
    Proposing {
        token: Token,
        slot: usize,
        finished: bool,
    },
    InDevice,
}

struct Request {
    op: Op,
    lba: u64,
    blocks: u64,
    durable: bool,
    state: State,
    /// A `Tick` has come since its turn began, so nobody waits for its answers any more.
    overdue: bool,
}

impl Request {
    fn holds_turn(&self) -> bool {
        match self.state {
            State::Waiting { .. } => false,
            State::Observing { .. } | State::Proposing { .. } => !self.overdue,
            State::InDevice => true,
        }
    }
}

#[derive(Default)]
struct Driver {
    device: Device,
    /// Ordered, because a hash map's order would differ from run to run.
    requests: BTreeMap<u64, Request>,
    /// Exactly the requests that are `Waiting`.
    line: VecDeque<u64>,
    epoch: Epoch,
    /// The last epoch in which no slot was free. Until it passes, asking again is polling.
    full_in: Option<Epoch>,
}

impl Driver {
    fn handle(&mut self, frame: Frame, answer: &mut Answer) {
        match frame.u32(4) {
            kind::HELLO => self.device = Device::decode(frame),
            kind::DISPATCH => self.on_dispatch(frame),
            kind::OBSERVATION => self.on_observation(frame, answer),
            kind::VERDICT => self.on_verdict(frame),
            kind::PROGRESS => self.on_progress(frame),
            kind::TICK => self.on_tick(),
            other => panic!("unknown kind of event {:#x}", other),
        }
        self.give_turns(answer);
        answer.frame(kind::END, &[]);
    }

    fn on_dispatch(&mut self, frame: Frame) {
        let id = frame.u64(8);
        let request = Request {
            op: Op::decode(frame.u8(40)),
            lba: frame.u64(16),
            blocks: frame.u64(24),
            durable: frame.bool(41),
            state: State::Waiting { blocked_in: None },
            overdue: false,
        };
        self.forget(id);
        self.requests.insert(id, request);
        self.line.push_back(id);
    }

    fn on_observation(&mut self, frame: Frame, answer: &mut Answer) {
        let id = frame.u64(8);
        let Some(State::Observing { asked_in }) = self.state(id) else {
            return;
        };
        let seen = Observation::decode(frame);
        if seen.free_slots == 0 {
            self.full_in = self.full_in.max(Some(asked_in));
        }
        if seen.in_flight || seen.busy {
            // To the back, so that it cannot keep the turn from one that could use it.
            let blocked_in = Some(asked_in);
            self.set_state(id, State::Waiting { blocked_in });
            self.line.push_back(id);
        } else if seen.free_slots == 0 {
            self.resume(id);
        } else {
            self.propose(id, &seen, answer);
        }
    }

    fn propose(&mut self, id: u64, seen: &Observation, answer: &mut Answer) {
        let slot = self.choose_slot(seen.free_slots);
        let command = self.device.next_command(&self.requests[&id], seen, slot);
        answer.frame(
            kind::PROPOSE,
            &[
                &id.to_le_bytes(),
                &seen.token,
                &command.bytes,
                &command.side,
            ],
        );
        let state = State::Proposing {
            token: seen.token,
            slot,
            finished: false,
        };
        self.set_state(id, state);
    }

    /// Avoids the slots of proposals that are still on their way. If that leaves none, it
    /// races them: a stale verdict costs no budget, and an unused observation does.
    fn choose_slot(&self, free: u64) -> usize {
        let mut unclaimed = free;
        for request in self.requests.values() {
            if let State::Proposing { slot, .. } = request.state {
                unclaimed &= !(1 << slot);
            }
        }
        let choices = if unclaimed != 0 { unclaimed } else { free };
        choices.trailing_zeros() as usize
    }

    fn on_verdict(&mut self, frame: Frame) {
        let id = frame.u64(8);
        let judged: Token = frame.bytes(16);
        if judged == Token::default() {
            return self.forget(id);
        }
        let finished = match self.state(id) {
            Some(State::Proposing {
                token, finished, ..
            }) if token == judged => finished,
            _ => return,
        };
        match frame.u8(56) {
            reason::ACCEPTED if finished => self.resume(id),
            reason::ACCEPTED => self.set_state(id, State::InDevice),
            reason::FORGED
            | reason::SUPERSEDED
            | reason::EXPIRED
            | reason::STALE
            | reason::BUSY => self.resume(id),
            reason::OVER_BUDGET | reason::STOPPED => self.forget(id),
            other => {
                // The same command would be refused again, so leave the request to another driver.
                let (want, got) = (frame.u64(32), frame.u64(40));
                let clause = String::from_utf8_lossy(&frame.0[64..][..frame.u32(48) as usize]);
                eprintln!("request {id}: reason {other}, {clause:?}: want {want}, got {got}");
                self.forget(id);
            }
        }
    }

    fn on_progress(&mut self, frame: Frame) {
        let id = frame.u64(8);
        self.epoch += 1;
        if frame.bool(24) {
            return self.forget(id);
        }
        match self.requests.get_mut(&id).map(|request| &mut request.state) {
            Some(State::Proposing { finished, .. }) => *finished = true,
            Some(State::InDevice) => self.resume(id),
            _ => {}
        }
    }

    fn on_tick(&mut self) {
        self.epoch += 1;
        for request in self.requests.values_mut() {
            request.overdue = true;
        }
    }

    /// Observes from the front of the line until every slot is spoken for.
    fn give_turns(&mut self, answer: &mut Answer) {
        let epoch = self.epoch;
        if self.full_in == Some(epoch) {
            return;
        }
        let taken = self.requests.values().filter(|r| r.holds_turn()).count();
        let mut turns = self.device.slots().saturating_sub(taken);
        let requests = &mut self.requests;
        self.line.retain(|id| {
            if turns == 0 {
                return true;
            }
            let request = requests.get_mut(id).expect("the line holds a lost request");
            if matches!(request.state, State::Waiting { blocked_in } if blocked_in == Some(epoch)) {
                return true;
            }
            turns -= 1;
            request.state = State::Observing { asked_in: epoch };
            request.overdue = false;
            answer.frame(kind::OBSERVE, &[&id.to_le_bytes()]);
            false
        });
    }

    /// Puts a request at the front of the line: it has waited once already.
    fn resume(&mut self, id: u64) {
        self.set_state(id, State::Waiting { blocked_in: None });
        self.line.push_front(id);
    }

    fn forget(&mut self, id: u64) {
        if let Some(State::Waiting { .. }) = self.requests.remove(&id).map(|r| r.state) {
            self.line.retain(|&other| other != id);
        }
    }

    fn state(&self, id: u64) -> Option<State> {
        self.requests.get(&id).map(|request| request.state)
    }

    fn set_state(&mut self, id: u64, state: State) {
        if let Some(request) = self.requests.get_mut(&id) {
            request.state = state;
        }
    }
}

/// Reads one whole frame, or returns `None` when the host has closed the stream.
fn read_frame<'a>(input: &mut impl Read, buffer: &'a mut [u8]) -> io::Result<Option<Frame<'a>>> {
    match input.read_exact(&mut buffer[..HEADER_BYTES]) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        result => result?,
    }
    let size = Frame(buffer).u32(0) as usize;
    if size < HEADER_BYTES || size > buffer.len() {
        let why = format!("a frame of {size} bytes");
        return Err(io::Error::new(io::ErrorKind::InvalidData, why));
    }
    input.read_exact(&mut buffer[HEADER_BYTES..size])?;
    Ok(Some(Frame(&buffer[..size])))
}

fn main() -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut output = io::stdout().lock();
    output.write_all(b"doorbell")?;
    output.write_all(&VERSION.to_le_bytes())?;
    output.flush()?;

    let mut driver = Driver::default();
    let mut buffer = vec![0; MAX_FRAME_BYTES];
    while let Some(frame) = read_frame(&mut input, &mut buffer)? {
        let mut answer = Answer::default();
        driver.handle(frame, &mut answer);
        output.write_all(&answer.0)?;
        output.flush()?;
    }
    Ok(())
}
