//! Embeds a sentence in each way that the `ort` crate has, and classifies flowers. It prints every bit of each answer
//! as a hash. The crate opens the library that `ORT_DYLIB_PATH` names.

use std::hash::{DefaultHasher, Hash, Hasher};

use ort::ep::CUDA;
use ort::session::{RunOptions, Session};
use ort::value::{DynMapValueType, DynValue, Tensor};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const EMBEDDING: &str = "last_hidden_state";

fn print_hash(way: &str, output: &DynValue) -> Result<()> {
    let (shape, elements) = output.try_extract_tensor::<f32>()?;
    let mut hasher = DefaultHasher::new();
    elements.iter().for_each(|element| element.to_bits().hash(&mut hasher));
    println!("{way}: {shape} {:x}", hasher.finish());
    Ok(())
}

fn sentence() -> Result<Vec<(&'static str, Tensor<i64>)>> {
    let ids = vec![101, 1996, 10401, 3632, 2041, 2153, 1012, 102];
    let inputs = [("input_ids", ids), ("attention_mask", vec![1; 8]), ("token_type_ids", vec![0; 8])];
    inputs.into_iter().map(|(name, values)| Ok((name, Tensor::from_array(([1, 8], values))?))).collect()
}

fn main() -> Result<()> {
    let [_, minilm, iris] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("usage: MINILM IRIS") };
    let environment = ort::init().build()?;
    // CUDA cannot be had, so the crate falls back on the CPU.
    let builder = Session::builder(&environment)?.with_intra_threads(2)?;
    let mut session =
        builder.with_execution_providers([CUDA::default().build()])?.commit_from_file(minilm)?;
    print_hash("run", &session.run(sentence()?)?[EMBEDDING])?;

    let options = RunOptions::new()?;
    print_hash("async", &pollster::block_on(session.run_async(sentence()?, &options)?)?[EMBEDDING])?;

    let mut binding = session.create_binding()?;
    for (name, tensor) in sentence()? {
        binding.bind_input(name, &tensor)?;
    }
    binding.bind_output(EMBEDDING, Tensor::<f32>::new(session.allocator(), [1usize, 8, 384])?)?;
    print_hash("binding", &session.run_binding(&binding)?[EMBEDDING])?;
    println!("{}", session.run(vec![sentence()?.remove(0)]).map(drop).unwrap_err());

    let mut session = Session::builder(&environment)?.commit_from_memory(&std::fs::read(iris)?)?;
    let outputs = session.run(ort::inputs![Tensor::from_array(([1, 4], vec![7.7f32, 2.6, 6.9, 2.3]))?])?;
    println!("label {:?}", outputs["output_label"].try_extract_tensor::<i64>()?.1);
    let maps = outputs["output_probability"].try_extract_sequence::<DynMapValueType>()?;
    println!("probability {}", maps[0].try_extract_map::<i64, f32>()?[&2]);
    Ok(())
}
