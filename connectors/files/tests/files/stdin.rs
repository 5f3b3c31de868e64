//! The stdin spout, fed from other readers.

use std::io::{self, Cursor, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use leister::spout::{Next, Open, Spout, StdinSpout};
use leister::{Error, ErrorKind};

use crate::driver::{Driver, utf16};

const PATIENCE: Duration = Duration::from_secs(60);

fn read_to_end(driver: &mut Driver<StdinSpout>, lines: &mut Vec<String>) -> Result<(), Error> {
    let began = Instant::now();
    while driver.next != Next::Done {
        assert!(began.elapsed() < PATIENCE);
        lines.extend(driver.try_drain()?.iter().map(|line| format!("{}:{line}", line.number())));
        std::thread::yield_now();
    }
    Ok(())
}

#[test]
fn lines_are_decoded_and_numbered_whatever_the_room() {
    for (input, encoding, expected) in [
        (Vec::new(), "utf-8", vec![]),
        (b"\n\n".to_vec(), "utf-8", vec!["1:", "2:"]),
        (b"a\r\nb\r\nc".to_vec(), "utf-8", vec!["1:a", "2:b", "3:c"]),
        (b"caf\xe9\n".to_vec(), "windows-1252", vec!["1:café"]),
        (utf16("\u{feff}é\n猫"), "utf-8", vec!["1:é", "2:猫"]),
    ] {
        let mut driver = Driver::new(StdinSpout::from_reader(Cursor::new(input)).encoding(encoding));
        driver.room = 1;
        let mut lines = Vec::new();
        read_to_end(&mut driver, &mut lines).unwrap();
        assert_eq!(lines, expected);
    }
}

#[test]
fn bad_lines_are_rejected() {
    let spout = StdinSpout::from_reader(&b"a\n\xff\ntoo long\nb\n"[..]).max_line_bytes(5);
    let mut driver = Driver::new(spout);
    let mut lines = Vec::new();
    read_to_end(&mut driver, &mut lines).unwrap();
    assert_eq!(lines, ["1:a", "4:b"]);
    assert!(driver.rejected[0].to_string().starts_with("stdin:2: the line is not valid UTF-8"));
    assert!(driver.rejected[1].to_string().starts_with("stdin:3: the record is longer"));
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

fn with_waker(input: impl Read + Send + 'static) -> (Driver<StdinSpout>, mpsc::Receiver<()>) {
    let (sender, woken) = mpsc::channel();
    let mut driver = Driver::closed(StdinSpout::from_reader(input));
    let waker = Waker::from(Arc::new(Signal(sender)));
    driver.spout.open(&Open::new("test", "input", 0, &driver.positions, &waker)).unwrap();
    (driver, woken)
}

#[test]
fn an_idle_spout_asks_to_be_woken_and_is_by_a_single_line() {
    let (reader, mut writer) = io::pipe().unwrap();
    let (mut driver, woken) = with_waker(reader);
    assert_eq!((driver.text(), driver.next), (String::new(), Next::WhenWoken));
    writer.write_all(b"a\n").unwrap();
    woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!((driver.text(), driver.next), ("a".to_owned(), Next::WhenWoken));
    drop(writer);
    woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!((driver.text(), driver.next), (String::new(), Next::Done));
}

/// Gives one long line at each read, for ever.
struct Endless(Arc<AtomicUsize>);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        buffer.fill(b'x');
        buffer[buffer.len() - 1] = b'\n';
        self.0.fetch_add(buffer.len(), SeqCst);
        Ok(buffer.len())
    }
}

#[test]
fn reading_pauses_until_a_commit_frees_memory() {
    let read = Arc::new(AtomicUsize::new(0));
    let (mut driver, woken) = with_waker(Endless(read.clone()));
    let read_past = |bytes| {
        while read.load(SeqCst) < bytes {
            woken.recv_timeout(PATIENCE).unwrap();
        }
    };
    read_past(31 << 20);
    // A slow machine can only hide a failure here, never cause one.
    while woken.recv_timeout(Duration::from_millis(200)).is_ok() {
        assert!(read.load(SeqCst) < 33 << 20);
    }
    driver.batch().unwrap();
    read_past(40 << 20);
}

#[test]
fn a_failed_read_is_reported_after_the_lines_before_it() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("unplugged"))
        }
    }
    let mut driver = Driver::new(StdinSpout::from_reader(b"a\n".chain(Broken)));
    let mut lines = Vec::new();
    let error = read_to_end(&mut driver, &mut lines).unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Input, "cannot read stdin: unplugged"));
    assert_eq!(lines, ["1:a"]);
}
