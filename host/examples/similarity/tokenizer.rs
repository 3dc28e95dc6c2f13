//! BERT's uncased WordPiece tokenizer. Special tokens in the text, such as `[SEP]`, are ordinary text.

use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{Result, Tokenizer, TruncationParams};

/// The length that MiniLM was trained on. Longer sentences are cut.
const MAX_TOKENS: usize = 128;

/// `vocabulary` has one piece on each line, and its id is the line's number.
pub fn from_vocabulary(vocabulary: &str) -> Result<Tokenizer> {
    let ids = WordPiece::read_bytes(vocabulary.trim_start_matches('\u{feff}').as_bytes())?;
    let special = |piece: &str| match ids.get(piece) {
        Some(&id) => Ok((piece.to_owned(), id)),
        None => Err(format!("the vocabulary has no {piece}")),
    };
    let sentence_marks = BertProcessing::new(special("[SEP]")?, special("[CLS]")?);
    let mut tokenizer = Tokenizer::new(WordPiece::builder().vocab(ids).build()?);
    tokenizer.with_normalizer(Some(BertNormalizer::default()))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    tokenizer.with_post_processor(Some(sentence_marks));
    tokenizer.with_truncation(Some(TruncationParams { max_length: MAX_TOKENS, ..Default::default() }))?;
    Ok(tokenizer)
}

/// The ids of a sentence's pieces, between `[CLS]` and `[SEP]`.
pub fn encode(tokenizer: &Tokenizer, sentence: &str) -> Result<Vec<i64>> {
    let add_special_tokens = true;
    let encoding = tokenizer.encode(sentence, add_special_tokens)?;
    Ok(encoding.get_ids().iter().copied().map(i64::from).collect())
}
