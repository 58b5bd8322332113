//! Rules out a block of the log for a search, by its bytes alone.

use memchr::memmem::{self, Finder};

/// With this bit set in every byte, ASCII letters have one case.
const CASE_BITS: u128 = u128::from_ne_bytes([0x20; 16]);

/// Passes every block that may hold the text that is searched for, and few others.
pub(super) struct Sieve {
    /// The words of that text that are written as they are, whatever is escaped around them.
    words: Vec<Finder<'static>>,
    /// What can stand for an ASCII letter: a character reference, or a letter whose lower case holds one.
    disguises: [Finder<'static>; 3],
    folded: Vec<u8>,
}

fn fold(bytes: &mut [u8]) {
    let (chunks, rest) = bytes.as_chunks_mut();
    chunks
        .iter_mut()
        .for_each(|chunk| *chunk = (u128::from_ne_bytes(*chunk) | CASE_BITS).to_ne_bytes());
    rest.iter_mut().for_each(|byte| *byte |= 0x20);
}

impl Sieve {
    pub(super) fn new(text: &str) -> Self {
        let has_one_spelling = |c: char| {
            c.is_ascii_alphanumeric()
                || (c.is_alphabetic() && !c.is_lowercase() && !c.is_uppercase())
        };
        let finder = |word: &str| {
            let mut word = word.as_bytes().to_vec();
            fold(&mut word);
            Finder::new(&word).into_owned()
        };
        let text = text.to_lowercase();
        let words = text.split(|c| !has_one_spelling(c)).filter(|word| !word.is_empty());
        Self {
            words: words.map(finder).collect(),
            disguises: ["&#", "\u{212a}", "\u{130}"].map(Finder::new),
            folded: Vec::new(),
        }
    }

    pub(super) fn passes(&mut self, block: &[u8]) -> bool {
        block.clone_into(&mut self.folded);
        fold(&mut self.folded);
        self.words.iter().all(|word| word.find(&self.folded).is_some())
            || self.disguises.iter().any(|disguise| disguise.find(block).is_some())
            || has_bold_inside_a_word(block)
    }
}

/// A hand-written `**re**try` is read as `retry`.
fn has_bold_inside_a_word(block: &[u8]) -> bool {
    let is_letter = |byte: &u8| !byte.is_ascii() || byte.is_ascii_alphanumeric();
    memmem::find_iter(block, "**").any(|at| {
        let after = block[at..].iter().find(|&&byte| byte != b'*');
        block[..at].last().is_some_and(is_letter) && after.is_some_and(is_letter)
    })
}
