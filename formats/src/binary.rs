//! Recognises binary formats that are not read, so that such a file is refused once and not line by line.

use crate::decompress::is_compressed;

/// The offset, the signature and the format.
const SIGNATURES: &[(usize, &[u8], &str)] = &[
    (0, b"PK\x03\x04", "a zip archive, or a document such as xlsx"),
    (0, b"PK\x05\x06", "a zip archive"),
    (257, b"ustar", "a tar archive"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (0, b"Rar!\x1a\x07", "a RAR archive"),
    (0, b"\x1f\x9d", "in the format of `compress`"),
    (0, b"LZIP\x01", "in the lzip format"),
    (0, b"PAR1", "in the Parquet format"),
    (0, b"Obj\x01", "in the Avro format"),
    (0, b"ORC", "in the ORC format"),
    (0, b"ARROW1\0\0", "in the Arrow format"),
    (0, b"SEQ\x06", "a Hadoop SequenceFile"),
    (0, b"\x89HDF\r\n", "in the HDF5 format"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"SQLite format 3\0", "an SQLite database"),
    (0, b"LPKSHHRH", "a systemd journal"),
    (0, b"ElfFile\0", "a Windows event log"),
    (0, b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an Office document such as xls"),
    (0, b"\x89PNG\r\n", "a PNG image"),
    (0, b"\xff\xd8\xff", "a JPEG image"),
    (0, b"GIF87a", "a GIF image"),
    (0, b"GIF89a", "a GIF image"),
    (4, b"ftyp", "in the MP4 format"),
    (0, b"\x7fELF", "an ELF program"),
];

/// What a file with this content is, to follow "the file is".
pub fn format_of(start: &[u8]) -> Option<&'static str> {
    // A PDF can be ASCII throughout.
    if let Some([b'1' | b'2', b'.', b'0'..=b'9', b'\r' | b'\n' | b' ', ..]) = start.strip_prefix(b"%PDF-") {
        return Some("a PDF document");
    }
    if is_compressed(start) {
        return Some("compressed twice");
    }
    let is_at = |at: usize, signature| start.get(at..).is_some_and(|rest| rest.starts_with(signature));
    let (.., format) = SIGNATURES.iter().find(|(at, signature, _)| is_at(*at, *signature))?;
    // Text can start with the letters of a signature, but has none of these control characters.
    start.iter().any(|&byte| byte < 0x07).then_some(format)
}
