//! A service that holds its model only while requests come, and takes a new one without a restart.
//!
//!     cargo run --release -p ebb-host --features bundled --example daemon -- host/cli/assets/iris.onnx 5
//!
//! It answers one line for each that it reads:
//!
//!     6.1 2.8 4.7 1.2     the class of this row
//!     swap PATH           a new model takes over, unless it is bad
//!     status              whether the model is loaded, and the process's memory

use ebb_host::measure::{Figures, Metric};
use ebb_host::{OnDemand, TensorView};
use std::error::Error;
use std::time::Duration;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, seconds] = &arguments[..] else { return Err("usage: daemon MODEL IDLE_SECONDS".into()) };
    let model = OnDemand::builder(path).idle_time(Duration::try_from_secs_f64(seconds.parse()?)?).build()?;

    for request in std::io::stdin().lines() {
        match answer(&model, request?.trim()) {
            Ok(answer) => println!("{answer}"),
            Err(error) => println!("error: {}", error.to_string().replace('\n', " ")),
        }
    }
    Ok(())
}

/// It takes `&OnDemand`, so a real server can call it from any number of threads.
fn answer(model: &OnDemand, request: &str) -> Result<String> {
    if let Some(path) = request.strip_prefix("swap ") {
        model.swap(path)?;
        return Ok(format!("now serving {}", model.path().display()));
    }
    if request == "status" {
        let state = if model.is_loaded() { "loaded" } else { "unloaded" };
        let kib = Figures::now()?[Metric::AnonymousMemory] / 1024;
        return Ok(format!("{state}, loads: {}, anonymous memory: {kib} KiB", model.load_count()));
    }
    let row: std::result::Result<Vec<f32>, _> = request.split_whitespace().map(str::parse).collect();
    let row = row.map_err(|_| "expected numbers, `swap PATH` or `status`")?;
    let outputs = model.run([("input", TensorView::new(&[1, row.len()], &row)?)])?;
    let class = outputs.tensor::<i64>("output_label")?.first().copied().ok_or("the model gave no class")?;
    Ok(format!("class {class}"))
}
