//! LZO and Snappy, framed here by hand. `peers` reads what `lzop` itself writes.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use leister_formats::decompress::{Decoder, is_compressed};
use leister_formats::lzo::{Part, index};

fn be(number: usize) -> [u8; 4] {
    (number as u32).to_be_bytes()
}

fn lzo(bytes: &[u8]) -> Vec<u8> {
    lzokay::compress::compress(bytes).unwrap()
}

fn snappy(bytes: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes).unwrap()
}

pub fn lzop(content: &[u8], block_bytes: usize) -> Vec<u8> {
    let header = [&b"\x10\x40\x20\xa0\x09\x40\x01\x05\x03\0\0\x01"[..], &[0; 13]].concat();
    let mut file =
        [&b"\x89LZO\0\r\n\x1a\n"[..], &header, &adler2::adler32_slice(&header).to_be_bytes()].concat();
    for block in content.chunks(block_bytes) {
        let packed = Some(lzo(block)).filter(|packed| packed.len() < block.len()).unwrap_or(block.to_vec());
        file.extend([be(block.len()), be(packed.len()), adler2::adler32_slice(block).to_be_bytes()].concat());
        file.extend(packed);
    }
    [file, vec![0; 4]].concat()
}

/// Each block has two chunks.
fn hadoop(content: &[u8], chunk_bytes: usize, pack: fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut file = Vec::new();
    for block in content.chunks(2 * chunk_bytes) {
        file.extend(be(block.len()));
        block
            .chunks(chunk_bytes)
            .map(pack)
            .for_each(|chunk| file.extend([&be(chunk.len()), &chunk[..]].concat()));
    }
    file
}

pub fn framings(content: &[u8], block_bytes: usize) -> [Vec<u8>; 4] {
    let mut framed = snap::write::FrameEncoder::new(Vec::new());
    framed.write_all(content).unwrap();
    let hadoop = |pack| hadoop(content, block_bytes, pack);
    [lzop(content, block_bytes), framed.into_inner().unwrap(), hadoop(lzo), hadoop(snappy)]
}

pub fn unpack(file: &[u8]) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    Decoder::new(file).read_to_end(&mut content).map(|_| content)
}

pub fn text(lines: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..lines)
        .flat_map(|n| format!("{}\n", format!("{n} ").repeat(rng.usize(..9).pow(2))).into_bytes())
        .collect()
}

#[test]
fn each_framing_is_recognised_by_its_start_and_read() {
    let monotone = b"to be\n".repeat(40_000);
    for (content, block_bytes) in
        [(text(2), 100), (text(999), 500), (text(3000), 100_000), (monotone, 200_000)]
    {
        for (at, file) in framings(&content, block_bytes).iter().enumerate() {
            assert!(is_compressed(&file[..file.len().min(4096)]), "{at} with {block_bytes}");
            assert_eq!(unpack(&file.repeat(2)).unwrap(), content.repeat(2));
            assert_eq!(unpack(&file[..file.len() - 1]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }
}

#[test]
fn text_with_zeros_at_its_start_is_not_taken_for_hadoops_framing() {
    let text = String::from_utf8(text(300)).unwrap();
    let utf_16: Vec<u8> = "the tea\n".repeat(999).encode_utf16().flat_map(u16::to_be_bytes).collect();
    let utf_32 = "\u{feff}".chars().chain(text.chars()).flat_map(|c| u32::from(c).to_be_bytes()).collect();
    let holes = (1..12).map(|zeros| [&vec![0; zeros], text.as_bytes()].concat());
    for start in holes.chain([utf_16, utf_32]) {
        assert!(!is_compressed(&start[..4096]), "{:?}", &start[..16]);
    }
}

#[test]
fn a_huge_block_is_refused() {
    for mut file in [lzop(b"", 1)[..38].to_vec(), hadoop(b"some text", 9, snappy)] {
        file.extend([0x7f, 0, 0, 0, 0, 0, 0, 9]);
        assert_eq!(unpack(&file).unwrap_err().kind(), ErrorKind::FileTooLarge);
    }
}

#[test]
fn parts_by_the_index_have_each_line_once() {
    let content = text(300);
    let mut rng = fastrand::Rng::with_seed(1);
    for block_bytes in [17, 64, 1000] {
        let file = Arc::new(lzop(&content, block_bytes));
        let index = index(&file[..]).unwrap();
        assert_eq!(index.len() / 8, content.len().div_ceil(block_bytes));
        for _ in 0..10 {
            let mut cuts: Vec<u64> =
                (0..60).map(|_| rng.u64(..file.len() as u64)).chain([0, u64::MAX]).collect();
            cuts.sort_unstable();
            let (mut found, mut longest) = (Vec::new(), 0);
            for part in cuts.windows(2) {
                let mut part = Part::open(file.clone(), &index, part[0]..part[1]).unwrap();
                longest = longest.max(part.read_to_end(&mut found).unwrap());
                assert!(found.is_empty() || found.ends_with(b"\n"));
            }
            assert!(found == content && longest < content.len() / 3);
        }
    }
}

#[test]
fn the_index_of_another_file_is_an_error() {
    let file = Arc::new(lzop(&text(300), 1000));
    let other = index(&lzop(&text(200), 700)[..]).unwrap();
    let read = Part::open(file, &other, 0..1000).and_then(|mut part| part.read_to_end(&mut Vec::new()));
    assert!(read.unwrap_err().to_string().contains("index"));
}
