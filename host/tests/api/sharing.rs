//! Shared engines and their pool.

use crate::*;
use ebb_host::{Pool, Unloaded};

#[test]
fn strangers_share_an_engine_and_the_last_to_leave_unloads_it() {
    let path = own_plugin("sharing");
    let options = engine_options().share("strangers").threads(2);
    let [(first, one), (second, other)] = [(); 2].map(|()| {
        let plugin = Plugin::open(&path).unwrap();
        let engine = plugin.start_with(&options).unwrap();
        (plugin, engine)
    });
    let theirs = one.load(small_model("double")).unwrap();
    let once = other.memory().unwrap();
    let ours = other.load(small_model("double")).unwrap();
    assert!(once.live_bytes > 1 << 20 && other.memory().unwrap().live_bytes < once.live_bytes + (1 << 19));
    assert_eq!(other.memory().unwrap().threads, 1);
    assert_fails(second.start_with(&options.pool(Pool::PerModel)), ErrorKind::InvalidArgument, &["pool"]);

    assert_eq!(first.unload(), Ok(Unloaded::InUseElsewhere));
    assert_fails(theirs.memory(), ErrorKind::InvalidHandle, &[]);
    assert_eq!(factor(&ours), 2.);
    assert_eq!(second.unload(), Ok(Unloaded::Gone));
}

#[test]
fn an_engine_of_ones_own_can_have_a_pool() {
    let engine = plugin().start_with(&engine_options().threads(3).pool(Pool::PerEngine)).unwrap();
    let models = ["double", "triple"].map(|name| engine.load(small_model(name)).unwrap());
    assert_eq!(models.each_ref().map(factor), [2., 3.]);
    assert_eq!(engine.memory().unwrap().threads, 2);
}
