//! Loads the plugin, classifies three flowers, and unloads.
//!
//!     cargo run --release -p ebb-host --features bundled --example minimal

use ebb_host::{Plugin, Result, TensorView};

const IRIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cli/assets/iris.onnx");

fn main() -> Result<()> {
    let plugin = Plugin::load()?;
    let model = plugin.start()?.load(IRIS)?;

    let flowers = [[6.1f32, 2.8, 4.7, 1.2], [5.7, 3.8, 1.7, 0.3], [7.7, 2.6, 6.9, 2.3]];
    let outputs = model.run([("input", TensorView::new(&[3, 4], flowers.as_flattened())?)])?;
    println!("classes: {:?}", outputs.tensor::<i64>("output_label")?.data());

    println!("{}", plugin.unload()?);
    Ok(())
}
