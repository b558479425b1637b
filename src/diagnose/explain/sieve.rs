//! Finds any of many phrases in a text, in either letter case.
//!
//! The vectorised searchers of the usual crates slow down tenfold beyond a few dozen phrases.
//! This one takes a sample of the text every few bytes, and looks it up in a table of the phrases'
//! samples, so its speed hardly depends on how many signatures there are.

const STRIDE: usize = 5;
const SAMPLE: usize = 7;
/// A phrase of this length holds a whole sample wherever it starts.
pub const MIN_PHRASE: usize = SAMPLE + STRIDE - 1;
/// Four samples are tested at once. They cover `STEP` bytes, and that reads `REACH` bytes.
const STEP: usize = 4 * STRIDE;
const REACH: usize = 3 * STRIDE + 8;
const SLOT_BITS: u32 = 16;
/// Two unrelated hashes. What passes the first by chance seldom passes the second.
const MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xc2b2_ae3d_27d4_eb4f];
const BATCH: usize = 256;

/// For each hash, the number of the bucket that holds such samples, or 0 if there are none.
type Table = [u8; 1 << SLOT_BITS];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub at: usize,
    /// The phrase's place in the list that the sieve was made from.
    pub phrase: usize,
}

/// The sample that lies `offset` bytes into a phrase.
#[derive(Clone)]
struct Sample {
    folded: u64,
    phrase: usize,
    offset: usize,
}

pub struct Sieve {
    phrases: Vec<&'static [u8]>,
    tables: Box<[Table; 2]>,
    /// By the numbers in the second table.
    buckets: Vec<Vec<Sample>>,
}

/// The sample at the start of eight bytes, without the bit that tells letter cases apart.
#[inline(always)]
fn fold(bytes: [u8; 8]) -> u64 {
    u64::from_le_bytes(bytes) | 0x2020_2020_2020_2020 | u64::MAX << (8 * SAMPLE)
}

#[inline(always)]
fn sample_at(text: &[u8], at: usize) -> Option<u64> {
    let rest = text.get(at..)?;
    if let Some(&bytes) = rest.first_chunk() {
        return Some(fold(bytes));
    }
    let mut bytes = [0; 8];
    bytes[..SAMPLE].copy_from_slice(rest.get(..SAMPLE)?);
    Some(fold(bytes))
}

#[inline(always)]
fn slot_of(folded: u64, table: usize) -> usize {
    (folded.wrapping_mul(MULTIPLIERS[table]) >> (64 - SLOT_BITS)) as usize
}

impl Sieve {
    /// Each phrase needs `MIN_PHRASE` bytes, and is found fastest if those are rare.
    pub fn new(phrases: Vec<&'static [u8]>) -> Self {
        let mut tables = Box::new([[0; 1 << SLOT_BITS]; 2]);
        let mut buckets = vec![Vec::new(); 256];
        for (phrase, bytes) in phrases.iter().enumerate() {
            debug_assert!(bytes.len() >= MIN_PHRASE);
            for offset in 0..STRIDE {
                let Some(folded) = sample_at(bytes, offset) else {
                    continue;
                };
                let bucket = (slot_of(folded, 1) as u8).max(1);
                tables[0][slot_of(folded, 0)] = bucket;
                tables[1][slot_of(folded, 1)] = bucket;
                buckets[usize::from(bucket)].push(Sample {
                    folded,
                    phrase,
                    offset,
                });
            }
        }
        Self {
            phrases,
            tables,
            buckets,
        }
    }

    #[inline(always)]
    fn bucket_at(&self, text: &[u8], at: usize, table: usize) -> u8 {
        match sample_at(text, at) {
            Some(folded) => self.tables[table][slot_of(folded, table)],
            None => 0,
        }
    }

    /// Whether one of four samples is in a table. The loop is written out for a build for size.
    #[inline(always)]
    fn passes(&self, text: &[u8], table: usize) -> bool {
        let buckets = self.bucket_at(text, 0, table)
            | self.bucket_at(text, STRIDE, table)
            | self.bucket_at(text, 2 * STRIDE, table)
            | self.bucket_at(text, 3 * STRIDE, table);
        buckets != 0
    }

    /// Tests `BATCH` steps against the first table, and returns how many it listed in `passed`.
    /// Nearly all the time is spent here, so it has no branch that depends on the text.
    #[inline(never)]
    fn sift(&self, text: &[u8; BATCH * STEP + REACH], passed: &mut [u8; BATCH]) -> usize {
        let mut count = 0;
        for step in 0..BATCH {
            passed[count % BATCH] = step as u8;
            count += usize::from(self.passes(&text[step * STEP..][..REACH], 0));
        }
        count
    }

    /// Adds the phrases that have a sample in the step which starts at `start`.
    fn compare_step(&self, text: &[u8], start: usize, hits: &mut Vec<Hit>) {
        for place in 0..STEP / STRIDE {
            let position = start + place * STRIDE;
            for sample in &self.buckets[usize::from(self.bucket_at(text, position, 1))] {
                let (phrase, wanted) = (sample.phrase, self.phrases[sample.phrase]);
                if sample_at(text, position) == Some(sample.folded)
                    && let Some(at) = position.checked_sub(sample.offset)
                    && let Some(found) = text.get(at..at + wanted.len())
                    && found.eq_ignore_ascii_case(wanted)
                {
                    hits.push(Hit { at, phrase });
                }
            }
        }
    }

    /// Every place where a phrase starts. They are in order, give or take a stride.
    pub fn find_all(&self, text: &[u8]) -> Vec<Hit> {
        let mut hits = Vec::new();
        let mut passed = [0; BATCH];
        let mut position = 0;
        while let Some(batch) = text[position..].first_chunk() {
            let count = self.sift(batch, &mut passed);
            for &step in &passed[..count] {
                let start = usize::from(step) * STEP;
                if self.passes(&batch[start..][..REACH], 1) {
                    self.compare_step(text, position + start, &mut hits);
                }
            }
            position += BATCH * STEP;
        }
        for start in (position..text.len()).step_by(STEP) {
            if self.passes(&text[start..], 1) {
                self.compare_step(text, start, &mut hits);
            }
        }
        hits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PHRASES: [&[u8]; 3] = [b": port error", b"port errors seen", b"aaaaaaaaaaa"];

    proptest::proptest! {
        #[test]
        fn it_finds_what_a_plain_search_finds(
            text in "(: port error|PORT Errors seen|port err|aaaaa|[ -~\né]{0,9}){0,30}",
            times in 1..60_usize,
        ) {
            // The longer texts fill whole batches.
            let text = text.repeat(times).into_bytes();
            let text = &text[..];
            let lower = text.to_ascii_lowercase();
            let mut expected = Vec::new();
            for at in 0..text.len() {
                for (phrase, wanted) in PHRASES.iter().enumerate() {
                    if lower[at..].starts_with(wanted) {
                        expected.push(Hit { at, phrase });
                    }
                }
            }
            let mut found = Sieve::new(PHRASES.into()).find_all(text);
            found.sort_by_key(|hit| (hit.at, hit.phrase));
            proptest::prop_assert_eq!(found, expected);
        }
    }
}
