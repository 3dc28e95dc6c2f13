//! Ranks sentences by how close their meaning is to a query, with all-MiniLM-L6-v2.
//!
//!     cargo run --release -p ebb-host --features bundled --example similarity -- \
//!         minilm.onnx vocab.txt "How do I bake bread?" "Knead the dough and let it rise." "The train is late."
//!
//! The files are `onnx/model.onnx` and `vocab.txt` of <https://huggingface.co/Xenova/all-MiniLM-L6-v2>.

mod tokenizer;

use ebb_host::{Model, Plugin, Tensor};
use std::error::Error;

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, vocabulary, sentences @ ..] = &arguments[..] else { return Err(USAGE.into()) };
    if sentences.len() < 2 {
        return Err(USAGE.into());
    }
    let vocabulary = std::fs::read_to_string(vocabulary).map_err(|error| format!("{vocabulary}: {error}"))?;
    let tokenizer = tokenizer::from_vocabulary(&vocabulary)?;
    let tokens = sentences.iter().map(|sentence| tokenizer::encode(&tokenizer, sentence));
    let tokens = tokens.collect::<Result<Vec<_>, _>>()?;

    let plugin = Plugin::load()?;
    let vectors = embed(&plugin.start()?.load(model)?, &tokens)?;
    eprintln!("{}", plugin.unload()?);

    let mut ranking: Vec<_> =
        vectors.iter().map(|vector| dot(&vectors[0], vector)).zip(sentences).skip(1).collect();
    ranking.sort_by(|(first, _), (second, _)| second.total_cmp(first));
    for (similarity, sentence) in ranking {
        println!("{similarity:7.4}  {sentence}");
    }
    Ok(())
}

const USAGE: &str = "usage: similarity MODEL VOCABULARY QUERY SENTENCE...";

/// One unit vector for each sentence: the mean of its tokens' states.
fn embed(model: &Model, sentences: &[Vec<i64>]) -> ebb_host::Result<Vec<Vec<f32>>> {
    let length = sentences.iter().map(Vec::len).max().unwrap_or(0);
    let padded = |element: fn(i64) -> i64| {
        let rows = sentences
            .iter()
            .flat_map(|ids| (0..length).map(move |i| ids.get(i).map_or(0, |&id| element(id))));
        Tensor::new([sentences.len(), length], rows.collect::<Vec<_>>())
    };
    let ids = padded(|id| id)?;
    let mask = padded(|_| 1)?;
    let types = padded(|_| 0)?;
    let outputs = model.run([("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)])?;

    let states = outputs.tensor::<f32>("last_hidden_state")?;
    let width = states.shape()[2];
    let pool = |(states, ids): (&[f32], &Vec<i64>)| {
        let sum: Vec<f32> =
            (0..width).map(|i| states[i..].iter().step_by(width).take(ids.len()).sum()).collect();
        let norm = dot(&sum, &sum).sqrt();
        sum.iter().map(|x| x / norm).collect()
    };
    Ok(states.chunks(length * width).zip(sentences).map(pool).collect())
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
