//! Times one iris row through `ebb-host` or the `ort` crate, each used as its documentation shows.
//!
//! It takes the options of `runner.c`, with `host=ebb` or `host=ort`, and speaks the protocol of its
//! `steady` mode.

use std::collections::HashMap;
use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use ebb_host::{EngineOptions, Plugin, TensorView};
use ort::session::{OutputSelector, RunOptions, Session};
use ort::value::TensorRef;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const FLOWER: [f32; 4] = [6.1, 2.8, 4.7, 1.2];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let options: HashMap<&str, &str> =
        arguments.iter().filter_map(|argument| argument.split_once('=')).collect();
    let option = |key: &str| options.get(key).copied().ok_or(format!("{key}= is missing"));
    let (runtime, model, output) = (option("runtime")?, option("model")?, option("output")?);
    let threads: u32 = option("threads")?.parse()?;

    if option("host")? == "ebb" {
        let plugin = Plugin::open(option("plugin")?)?;
        let model =
            plugin.start_with(&EngineOptions::new().runtime(runtime).threads(threads))?.load(model)?;
        take_turns(|| {
            let outputs =
                model.request().input("input", TensorView::new(&[1, 4], &FLOWER)?).output(output).run()?;
            Ok(outputs.tensor::<i64>(output)?.data()[0])
        })
    } else {
        let environment = ort::init_from(runtime)?.build()?;
        let mut session =
            Session::builder(&environment)?.with_intra_threads(threads as usize)?.commit_from_file(model)?;
        let chosen = RunOptions::new()?.with_outputs(OutputSelector::no_default().with(output));
        take_turns(|| {
            let flower = TensorRef::from_array_view(([1usize, 4], &FLOWER[..]))?;
            let outputs = session.run_with_options(ort::inputs!["input" => flower], &chosen)?;
            Ok(outputs[output].try_extract_tensor::<i64>()?.1[0])
        })
    }
}

fn take_turns(mut run: impl FnMut() -> Result<i64>) -> Result<()> {
    println!("checksum={}", run()?);
    for line in std::io::stdin().lines() {
        let end = Instant::now() + Duration::from_secs_f64(line?.parse()?);
        let mut times = Vec::new();
        while times.is_empty() || Instant::now() < end {
            let start = Instant::now();
            black_box(run()?);
            times.push(start.elapsed());
        }
        times.sort_unstable();
        println!("seconds={}", times[times.len() / 2].as_secs_f64());
    }
    Ok(())
}
