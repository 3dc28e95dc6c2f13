//! The host crate on Android. It finds the plugin as an app's library would, by name, and classifies a flower.

use ebb_host::measure::{Figures, Metric};
use ebb_host::{Plugin, PluginOrigin, TensorView, Unloaded};
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let plugin = Plugin::load()?;
    assert_eq!(plugin.origin(), PluginOrigin::System);
    let model = plugin.start()?.load(std::env::var("EBB_IRIS")?)?;
    let outputs = model.run([("input", TensorView::new(&[1, 4], &[7.7f32, 2.6, 6.9, 2.3])?)])?;
    assert_eq!(outputs.tensor::<i64>("output_label")?.data(), [2]);
    assert_eq!(plugin.unload()?, Unloaded::Gone);

    // What `measure` asks of Bionic itself.
    let before = Figures::now()?;
    let block = std::hint::black_box(vec![1u8; 1 << 20]);
    let after = Figures::now()?;
    assert!(after[Metric::LibcHeap] - before[Metric::LibcHeap] >= block.len() as i64);
    assert!(after[Metric::Keys] > 0);
    Ok(())
}
