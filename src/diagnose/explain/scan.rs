//! Reads a log of any size in blocks, and hands on the few lines that hold a phrase.

use super::sieve::{Hit, Sieve};
use crate::sys::decode;
use memchr::{memchr, memmem, memrchr};
use std::io::{self, Read};
use std::ops::Range;

const BLOCK: usize = 128 << 10;
/// A longer line is taken for many messages that have run together.
const MAX_LINE: usize = 4096;
/// How much of such a line is read before and after a phrase.
const BEFORE: usize = 256;
const AFTER: usize = 768;
/// Phrases that start this close together there belong to one message.
const SAME_MESSAGE: usize = 90;
const NEXT_MESSAGE: &[u8] = b" NCCL ";
const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();

pub struct MatchedLine<'a> {
    /// Counted from 1.
    pub number: u64,
    /// The text before the first phrase, and the text from there on.
    pub head: &'a [u8],
    pub tail: &'a [u8],
    pub hits: &'a [Hit],
}

/// Turns the no-break spaces of a pasted log into spaces. Returns the new length.
fn tidy(text: &mut [u8]) -> usize {
    let places: Vec<_> = memmem::find_iter(text, NO_BREAK_SPACE).collect();
    let (mut read, mut written) = (0, 0);
    for at in places {
        text.copy_within(read..at, written);
        written += at - read;
        text[written] = b' ';
        (read, written) = (at + NO_BREAK_SPACE.len(), written + 1);
    }
    if read != written {
        text.copy_within(read.., written);
    }
    written + text.len() - read
}

fn count_lines(text: &[u8]) -> u64 {
    bytecount::count(text, b'\n') as u64
}

pub struct Scanner<'a> {
    sieve: &'a Sieve,
    visit: &'a mut dyn FnMut(MatchedLine),
    /// How many lines have ended so far.
    pub lines: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(sieve: &'a Sieve, visit: &'a mut dyn FnMut(MatchedLine)) -> Self {
        Self {
            sieve,
            visit,
            lines: 0,
        }
    }

    /// Hands on each message of the line `text[line]`. Processes that share a pipe, and tools that
    /// drop line ends, put several on one line.
    fn hand_on(&mut self, text: &[u8], line: Range<usize>, mut hits: &[Hit]) {
        let is_long = line.len() > MAX_LINE;
        let mut start = line.start;
        while let Some(&Hit { at, .. }) = hits.first() {
            let is_same_message = |hit: &&Hit| {
                if is_long && hit.at >= at + SAME_MESSAGE {
                    return false;
                }
                hit.at <= at || memmem::find(&text[at..hit.at], NEXT_MESSAGE).is_none()
            };
            let (own, later) = hits.split_at(hits.iter().take_while(is_same_message).count());
            let mut end = later.first().map_or(line.end, |hit| hit.at);
            if is_long {
                start = start.max(at.saturating_sub(BEFORE));
                end = end.min(at + AFTER);
            }
            (self.visit)(MatchedLine {
                number: self.lines + 1,
                head: &text[start..at],
                tail: &text[at..end],
                hits: own,
            });
            (start, hits) = (at, later);
        }
    }

    /// Searches whole lines. The first `done` bytes were searched with the block before.
    fn search_lines(&mut self, text: &[u8], done: usize) {
        let mut hits = self.sieve.find_all(text);
        hits.retain(|hit| hit.at >= done);
        let (mut rest, mut counted) = (&hits[..], 0);
        while let Some(&Hit { at, .. }) = rest.first() {
            let start = memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
            let end = memchr(b'\n', &text[at..]).map_or(text.len(), |length| at + length);
            self.lines += count_lines(&text[counted..start]);
            counted = start;
            let (own, later) = rest.split_at(rest.iter().take_while(|hit| hit.at < end).count());
            self.hand_on(text, start..end, own);
            rest = later;
        }
        self.lines += count_lines(&text[counted..]);
    }

    /// Searches a block that lies inside one line, except for its last `AFTER` bytes.
    fn search_part_of_line(&mut self, text: &[u8], done: usize) {
        let mut hits = self.sieve.find_all(text);
        hits.retain(|hit| (done..text.len() - AFTER).contains(&hit.at));
        self.hand_on(text, 0..text.len(), &hits);
    }

    /// What was read before an error has still been searched.
    pub fn scan(&mut self, log: &mut dyn Read) -> io::Result<()> {
        let mut log = decode::reader(log);
        let mut block = vec![0; BLOCK];
        let (mut filled, mut done) = (0, 0);
        let outcome = loop {
            let length = match log.read(&mut block[filled..]) {
                Ok(0) => break Ok(()),
                Ok(length) => length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => break Err(error),
            };
            // The last byte before may be the first half of a no-break space.
            let fresh = filled.saturating_sub(1);
            filled = fresh + tidy(&mut block[fresh..filled + length]);
            let kept_from = if let Some(end) = memrchr(b'\n', &block[fresh..filled]) {
                self.search_lines(&block[..=fresh + end], done);
                done = 0;
                fresh + end + 1
            } else if filled == BLOCK {
                self.search_part_of_line(&block, done);
                done = BEFORE;
                BLOCK - AFTER - BEFORE
            } else {
                continue;
            };
            block.copy_within(kept_from..filled, 0);
            filled -= kept_from;
        };
        if filled > 0 {
            self.search_lines(&block[..filled], done);
            self.lines += 1;
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives its bytes in pieces, as a pipe does.
    struct Pipe<'a>(&'a [u8], usize);

    impl Read for Pipe<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let length = buffer.len().min(self.1);
            self.0.read(&mut buffer[..length])
        }
    }

    fn scan(text: &str, piece: usize) -> (u64, Vec<(u64, String)>) {
        let sieve = Sieve::new(vec![b"port errors"]);
        let mut lines = Vec::new();
        let mut visit = |found: MatchedLine| {
            let line = String::from_utf8([found.head, found.tail].concat()).unwrap();
            lines.push((found.number, line));
        };
        let mut scanner = Scanner::new(&sieve, &mut visit);
        scanner.scan(&mut Pipe(text.as_bytes(), piece)).unwrap();
        (scanner.lines, lines)
    }

    proptest::proptest! {
        #[test]
        fn line_ends_and_pieces_change_nothing(
            text in "(port errors|port\u{a0}errors|\r|\n|\r\n|x|£){0,40}",
            piece in 1..50_usize,
        ) {
            let plain = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
            let mut expected: Vec<_> = (1..).zip(plain.lines().map(String::from)).collect();
            let count = expected.len() as u64;
            expected.retain(|(_, line)| line.contains("port errors"));
            proptest::prop_assert_eq!(scan(&text, piece), (count, expected));
        }
    }

    #[test]
    fn a_phrase_in_a_huge_line_is_found_once_wherever_it_lies() {
        for edge in [BLOCK - AFTER - BEFORE, BLOCK - AFTER, BLOCK] {
            for before in edge - 16..edge + 2 {
                let text = format!("{}<port errors>{}\n", "x".repeat(before), "y".repeat(BLOCK));
                let (count, lines) = scan(&text, BLOCK);
                assert_eq!((count, lines.len()), (1, 1), "{before}");
                assert!(lines[0].1.contains("x<port errors>y"), "{before}");
            }
        }
    }
}
