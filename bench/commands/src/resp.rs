//! Just enough of the protocol to outrun the server. A client library is slower than the commands
//! being measured, and a server that waits for its client spends CPU on waking, which flatters ratios.

use std::ops::Range;

/// A command with holes: `#` in a word is the operation's number, the word `$` is a token, the
/// word `*` is so many ids that follow from the number, and the word `~` is 80 to 120 bytes.
pub struct Template {
    words: Vec<String>,
    ids: u64,
}

impl Template {
    pub fn new(line: &str) -> Self {
        Self::with_ids(line, 1)
    }

    pub fn with_ids(line: &str, ids: u64) -> Self {
        Self { words: line.split_whitespace().map(str::to_owned).collect(), ids }
    }

    pub fn write(&self, number: u64, token: &[u8], out: &mut Vec<u8>) {
        header(b'*', self.words.len() + self.ids as usize - 1, out);
        for word in &self.words {
            match (word.as_str(), word.strip_suffix('#')) {
                ("$", _) => bulk(&[token], out),
                ("~", _) => bulk(&[&[b'v'; 120][..rand::random_range(80..=120)]], out),
                ("*", _) => self.ids_of(number).for_each(|id| numbered("", id, out)),
                (_, Some(prefix)) => numbered(prefix, number, out),
                _ => bulk(&[word.as_bytes()], out),
            }
        }
    }

    fn ids_of(&self, number: u64) -> Range<u64> {
        number * self.ids..(number + 1) * self.ids
    }
}

fn header(kind: u8, count: usize, out: &mut Vec<u8>) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
    out.extend_from_slice(b"\r\n");
}

fn numbered(prefix: &str, number: u64, out: &mut Vec<u8>) {
    bulk(&[prefix.as_bytes(), itoa::Buffer::new().format(number).as_bytes()], out);
}

fn bulk(parts: &[&[u8]], out: &mut Vec<u8>) {
    header(b'$', parts.iter().map(|part| part.len()).sum(), out);
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out.extend_from_slice(b"\r\n");
}

/// Where the reply that begins at `start` ends, if it has all arrived.
pub fn end_of_reply(bytes: &[u8], start: usize) -> Option<usize> {
    let line = bytes.get(start..)?.iter().position(|byte| *byte == b'\n')?;
    let after = start + line + 1;
    let count = || {
        let digits = bytes[start + 1..after - 2].iter();
        digits.fold(0, |count, digit| count * 10 + usize::from(digit - b'0'))
    };
    match &bytes[start..start + 2] {
        [b'$' | b'*', b'-'] => Some(after),
        [b'$', _] => Some(after + count() + 2).filter(|end| *end <= bytes.len()),
        [b'*', _] => (0..count()).try_fold(after, |at, _| end_of_reply(bytes, at)),
        _ => Some(after),
    }
}

/// The first string of a token's length in the reply, or nothing.
pub fn token_in(reply: &[u8]) -> &[u8] {
    let header = reply.windows(5).position(|window| window == b"$32\r\n");
    header.map_or(&[], |at| &reply[at + 5..at + 37])
}
