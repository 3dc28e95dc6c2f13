//! What other threads see during a shutdown. A mock stretches the plugin's part of it, so that they surely
//! meet.

use crate::mock::{Mock, REAL};
use crate::*;
use ebb_ffi::{EBB_BUSY, EBB_OK, ebb_engine, ebb_error, ebb_status};
use ebb_host::Unloaded;
use ebb_tests::iris;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

#[test]
fn a_second_shutdown_waits_for_the_first() {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    static FINISHED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn slow(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
        // SAFETY: the host's arguments are passed on unchanged.
        let status = unsafe { (REAL.shutdown)(engine, error) };
        if status == EBB_OK {
            BEGUN.store(true, SeqCst);
            thread::sleep(Duration::from_millis(500));
            FINISHED.store(true, SeqCst);
        }
        status
    }
    let mock = Mock::new("second-shutdown", |api| api.shutdown = slow);
    let plugin = Plugin::open(&mock.path).unwrap();
    let engine = plugin.start_with(&engine_options()).unwrap();

    let first = thread::spawn(|| engine.shutdown());
    wait_until(|| BEGUN.load(SeqCst));
    let unloaded = plugin.unload();
    assert!(FINISHED.load(SeqCst), "the second shutdown returned first");
    assert_eq!(unloaded, Ok(Unloaded::InUseElsewhere), "only the mock has the library open");
    assert_eq!(first.join().unwrap(), Ok(()));
}

#[test]
fn a_refused_shutdown_is_not_seen_by_other_threads() {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn refuse_once(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
        if BEGUN.swap(true, SeqCst) {
            // SAFETY: the host's arguments are passed on unchanged.
            return unsafe { (REAL.shutdown)(engine, error) };
        }
        wait_until(|| HAS_RUN.load(SeqCst));
        // Gives the other thread the time to ask for a view, which has to wait for this refusal.
        thread::sleep(Duration::from_millis(100));
        EBB_BUSY
    }
    let mock = Mock::new("refused-shutdown", |api| api.shutdown = refuse_once);
    let plugin = Plugin::open(&mock.path).unwrap();
    let engine = plugin.start_with(&engine_options()).unwrap();
    let model = engine.load(iris()).unwrap();

    let refused = thread::spawn(|| engine.shutdown());
    wait_until(|| BEGUN.load(SeqCst));
    let outputs = classify(&model);
    HAS_RUN.store(true, SeqCst);
    assert_labels(&outputs.unwrap());
    assert_fails(refused.join().unwrap(), ErrorKind::Busy, &[]);
    assert_labels(&classify(&model).unwrap());
}

#[test]
fn a_callback_does_not_wait_for_the_shutdown_that_waits_for_it() {
    let plugin = Plugin::open(own_plugin("view-in-callback")).unwrap();
    let engine = plugin.start_with(&engine_options()).unwrap();
    let outputs = classify(&engine.load(iris()).unwrap()).unwrap();
    let in_callback = AtomicBool::new(false);
    thread::scope(|scope| {
        let unload = scope.spawn(|| {
            wait_until(|| in_callback.load(SeqCst));
            plugin.unload()
        });
        let report = |_| {
            if !in_callback.swap(true, SeqCst) {
                thread::sleep(Duration::from_millis(200));
                assert_fails(outputs.dyn_tensor("output_label"), ErrorKind::Busy, &["callback"]);
            }
        };
        // Whether the load is cancelled or finishes depends on when the other thread gets its turn.
        drop(engine.loader(&Default::default()).progress(report).file(iris()));
        assert_eq!(unload.join().unwrap(), Ok(Unloaded::Gone));
    });
}
