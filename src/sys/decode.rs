//! Turns bytes that a person or a program saved into UTF-8 text with Unix line ends.
//! A byte-order mark picks the encoding, and the default is UTF-8.

use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::{self, BufRead, BufReader, Read};

/// Bytes that are not UTF-8 pass as they are, so that a search of a large log need not check them.
pub fn reader(input: impl Read) -> impl Read {
    let decoded = DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .utf8_passthru(true)
        .build(input);
    UnixLineEnds {
        input: decoded,
        follows_cr: false,
    }
}

pub fn text(bytes: &[u8]) -> String {
    let mut decoded = Vec::with_capacity(bytes.len());
    // Reading from memory cannot fail.
    let _ = reader(bytes).read_to_end(&mut decoded);
    String::from_utf8_lossy(&decoded).into_owned()
}

/// Text of any size, a line at a time. A line longer than `limit` arrives in pieces.
pub fn for_each_line(input: impl Read, limit: u64, mut visit: impl FnMut(&str)) -> io::Result<()> {
    let mut lines = BufReader::with_capacity(1 << 16, reader(input));
    let mut line = Vec::new();
    while lines.by_ref().take(limit).read_until(b'\n', &mut line)? > 0 {
        visit(String::from_utf8_lossy(&line).trim_end_matches('\n'));
        line.clear();
    }
    Ok(())
}

/// Turns CR and CR LF into LF.
struct UnixLineEnds<R> {
    input: R,
    follows_cr: bool,
}

impl<R: Read> Read for UnixLineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.input.read(buffer)?;
            let (mut from, mut kept) = (0, 0);
            while from < length {
                if std::mem::take(&mut self.follows_cr) && buffer[from] == b'\n' {
                    from += 1;
                    continue;
                }
                let mut end = length;
                if let Some(offset) = memchr::memchr(b'\r', &buffer[from..length]) {
                    buffer[from + offset] = b'\n';
                    end = from + offset + 1;
                    self.follows_cr = true;
                }
                if from != kept {
                    buffer.copy_within(from..end, kept);
                }
                kept += end - from;
                from = end;
            }
            // A piece that held only the LF of a CR LF is not the end of the input.
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn every_line_end_and_encoding_reads_alike_wherever_the_input_is_cut(
            written in "(a|é|\r|\n|\r\n){0,30}",
            cut in 0..60_usize,
        ) {
            let plain = written.replace("\r\n", "\n").replace('\r', "\n");
            let marked = format!("\u{feff}{written}");
            let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [written.as_bytes(), marked.as_bytes(), &utf16] {
                let (first, second) = bytes.split_at(cut.min(bytes.len()));
                let read = io::read_to_string(reader(first.chain(second))).unwrap();
                proptest::prop_assert_eq!(&read, &plain);
            }
        }
    }

    #[test]
    fn a_piece_ends_where_a_line_does_even_without_line_feeds() {
        let mut pieces = Vec::new();
        let text = "one\rtwo\rsix\rten";
        for_each_line(text.as_bytes(), 6, |piece| pieces.push(piece.to_owned())).unwrap();
        assert_eq!(pieces.join("\r"), text);
    }
}
