//! A small run costs the host's allocator nothing.

use crate::classify;
use ebb_host::{Buffer, Plugin, Tensor, TensorView};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

struct Counting(AtomicUsize);

#[global_allocator]
static ALLOCATOR: Counting = Counting(AtomicUsize::new(0));

// SAFETY: everything is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Relaxed);
        // SAFETY: the arguments meet this trait's contract, which is also the system allocator's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the arguments meet this trait's contract, which is also the system allocator's.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn a_run_allocates_nothing_in_the_host() {
    let model = Plugin::load().unwrap().start().unwrap().load(ebb_tests::iris()).unwrap();
    let before = ALLOCATOR.0.load(Relaxed);
    classify(&model);
    let flower = TensorView::new(&[1, 4], &[6.1f32, 2.8, 4.7, 1.2]).unwrap();
    let mut label = [0i64];
    let buffer = Buffer::new(&[1], &mut label).unwrap();
    model.request().input("input", flower).output_into("output_label", buffer).run().unwrap();
    assert!(before > 0, "the counter counts nothing");
    assert_eq!((label, ALLOCATOR.0.load(Relaxed)), ([1], before));
}

pub fn a_submitted_run_allocates_nothing_in_the_host() {
    let model = Plugin::load().unwrap().start().unwrap().load(ebb_tests::iris()).unwrap();
    let binder = model.bind().input("input", Tensor::new([1, 4], [0f32; 4]).unwrap());
    let mut binding =
        binder.output_into("output_label", Tensor::new([1], [0i64]).unwrap()).background().build().unwrap();
    let before = ALLOCATOR.0.load(Relaxed);
    binding.data_mut("input").unwrap().copy_from_slice(&[6.1f32, 2.8, 4.7, 1.2]);
    binding.submit().unwrap();
    while binding.poll().is_pending() {}
    assert_eq!(binding.tensor::<i64>("output_label").unwrap().data(), [1]);
    assert_eq!(ALLOCATOR.0.load(Relaxed), before);
}
