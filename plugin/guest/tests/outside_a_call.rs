//! What safe code can do on a thread that has no context, in a program that has the guest's allocator.

use ebb_guest::{Refusal, call, call_or_nest, with_current_context};
use ebb_sys::arch::FloatMode;

ebb_guest::install!(unsafe);

#[test]
fn blocks_may_be_freed_on_either_side_of_a_call() {
    let mut from_outside = format!("made {}", "outside");
    let mut from_inside = call(|_| {
        from_outside.push_str(&" and grown inside".repeat(100));
        format!("made {}", "inside")
    })
    .unwrap();
    from_inside.push_str(&" and grown outside".repeat(100));
    assert!(from_outside.starts_with("made outside and") && from_inside.starts_with("made inside and"));
}

#[test]
fn a_call_inside_a_call_is_refused_unless_it_may_nest() {
    call(|outer| {
        assert_eq!(call(|_| ()), Err(Refusal::InCallback));
        assert_eq!(call_or_nest(|inner| std::ptr::eq(inner, outer)), Ok(true));
    })
    .unwrap();
}

#[test]
fn a_panic_leaves_the_thread_as_it_was() {
    let before = FloatMode::FLUSH_DENORMALS.install();
    let outcome = std::panic::catch_unwind(|| call(|_| panic!("on purpose")));
    let after = before.install();
    assert!(outcome.is_err() && after == FloatMode::FLUSH_DENORMALS);
    assert!(with_current_context(|context| context.is_none()));
}
