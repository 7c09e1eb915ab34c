// A driver that uses much of Rust's library, greets, and panics at an event whose time is not zero.
use std::collections::HashMap;
use std::io::{stdin, stdout, Read, Write};

fn say(bytes: &[u8]) {
    stdout().write_all(bytes).unwrap();
    stdout().flush().unwrap();
}

fn main() {
    let began = std::time::Instant::now();
    let table: HashMap<u32, u32> = std::thread::spawn(|| (0..1000).map(|n| (n, n)).collect()).join().unwrap();
    eprintln!("started {} {:?} {:?}", table.len(), began.elapsed(), std::thread::available_parallelism());
    say(b"doorbell\x01\0\0\0\0\0\0\0");
    let mut tick = [0; 16];
    while stdin().read_exact(&mut tick).is_ok() {
        assert!(tick[8] == 0);
        say(b"\x08\0\0\0\x80\0\0\0");
    }
}
