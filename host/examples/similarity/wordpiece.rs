//! BERT's uncased WordPiece tokenizer. Special tokens in the text, such as `[SEP]`, are ordinary text.

use std::collections::HashMap;
use unicode_general_category::{GeneralCategory as Category, get_general_category};
use unicode_normalization::UnicodeNormalization;

/// The length that MiniLM was trained on. Longer sentences are cut.
const MAX_TOKENS: usize = 128;
/// A longer word is unknown.
const MAX_WORD_CHARS: usize = 100;

pub struct WordPiece<'a> {
    ids: HashMap<&'a str, i64>,
    start: i64,
    end: i64,
    unknown: i64,
}

impl<'a> WordPiece<'a> {
    /// `vocabulary` has one piece on each line, and its id is the line's number.
    pub fn new(vocabulary: &'a str) -> Result<Self, String> {
        let ids: HashMap<_, _> = vocabulary.trim_start_matches('\u{feff}').lines().zip(0..).collect();
        let id = |piece| ids.get(piece).copied().ok_or_else(|| format!("the vocabulary has no {piece}"));
        Ok(Self { start: id("[CLS]")?, end: id("[SEP]")?, unknown: id("[UNK]")?, ids })
    }

    pub fn encode(&self, sentence: &str) -> Vec<i64> {
        let text = normalize(sentence);
        let pieces =
            text.split_whitespace().flat_map(|word| self.split(word).unwrap_or_else(|| vec![self.unknown]));
        [self.start].into_iter().chain(pieces.take(MAX_TOKENS - 2)).chain([self.end]).collect()
    }

    /// Takes the longest known piece, again and again. Pieces after the first are marked `##`.
    fn split(&self, mut word: &str) -> Option<Vec<i64>> {
        if word.chars().count() > MAX_WORD_CHARS {
            return None;
        }
        let mut pieces = Vec::new();
        while !word.is_empty() {
            let mark = if pieces.is_empty() { "" } else { "##" };
            let known = |end| Some((*self.ids.get(&*format!("{mark}{}", word.get(..end)?))?, end));
            let (id, end) = (1..=word.len()).rev().find_map(known)?;
            pieces.push(id);
            word = &word[end..];
        }
        Some(pieces)
    }
}

/// Drops accents and control characters, lowers the case, and makes a word of each punctuation mark and ideograph.
fn normalize(sentence: &str) -> String {
    let mut text = String::new();
    for c in sentence.nfd().flat_map(char::to_lowercase) {
        match get_general_category(c) {
            _ if matches!(c, '\t' | '\n' | '\r') => text.push(' '),
            _ if c == char::REPLACEMENT_CHARACTER => {}
            Category::Control | Category::Format | Category::PrivateUse | Category::NonspacingMark => {}
            category
                if category.abbreviation().starts_with('P')
                    || c.is_ascii_punctuation()
                    || is_ideograph(c) =>
            {
                text.extend([' ', c, ' ']);
            }
            _ => text.push(c),
        }
    }
    text
}

fn is_ideograph(c: char) -> bool {
    matches!(
        u32::from(c),
        0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF | 0x2A700..=0x2CEAF | 0x2F800..=0x2FA1F
    )
}
