//! A project that depends on `ebb-host` by git URL, as scripts/test-install builds it.

use ebb_host::measure::{Snapshot, Thresholds};
use ebb_host::{Plugin, PluginOrigin, TensorView, Unloaded};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let iris = std::env::args().nth(1).ok_or("usage: uses-ebb IRIS_MODEL")?;
    let before = Snapshot::take()?;

    let plugin = Plugin::load()?;
    assert_eq!(plugin.origin(), PluginOrigin::Bundled);
    let model = plugin.start()?.load(iris)?;
    let flowers = [6.1f32, 2.8, 4.7, 1.2, 5.7, 3.8, 1.7, 0.3, 7.7, 2.6, 6.9, 2.3];
    let outputs = model.run([("input", TensorView::new(&[3, 4], &flowers)?)])?;
    println!("{:?}", outputs.tensor::<i64>("output_label")?.data());
    assert_eq!(plugin.unload()?, Unloaded::Gone);

    let left = Snapshot::take()?.since(&before)?;
    assert!(left.is_within(&Thresholds::default()), "{left}");
    Ok(())
}
