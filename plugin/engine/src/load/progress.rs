//! Telling the caller how far a load has come.

use ebb_ffi::{EBB_STAGE_LOAD, EBB_STAGE_PREPARE, EBB_STAGE_READY, EBB_STAGE_SCAN};
use std::cell::Cell;

/// A stage is reported about this many times at most.
const REPORTS_PER_STAGE: u64 = 128;

/// The ABI's stages, in their order. `ebb.h` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[repr(u32)]
#[expect(missing_docs)]
pub enum Stage {
    Scan = EBB_STAGE_SCAN,
    Prepare = EBB_STAGE_PREPARE,
    Load = EBB_STAGE_LOAD,
    Ready = EBB_STAGE_READY,
}

/// How far a load has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// It never goes back.
    pub stage: Stage,
    /// The bytes that the stage has dealt with.
    pub done: u64,
    /// Those that it has in all.
    pub total: u64,
}

pub struct Reporter<'a> {
    report: &'a dyn Fn(Progress),
    current: Cell<Option<Progress>>,
    last_reported: Cell<u64>,
}

impl<'a> Reporter<'a> {
    pub fn new(report: &'a dyn Fn(Progress)) -> Self {
        Self { report, current: Cell::new(None), last_reported: Cell::new(0) }
    }

    /// A second attempt stays in the stage that the first has reached.
    pub fn begin(&self, stage: Stage, total: u64) {
        if self.current.get().is_none_or(|current| stage > current.stage) {
            self.report_now(Progress { stage, done: 0, total });
        }
    }

    pub fn advance(&self, bytes: u64) {
        let Some(mut progress) = self.current.get() else { return };
        progress.done = progress.done.saturating_add(bytes).min(progress.total);
        self.current.set(Some(progress));
        if progress.done - self.last_reported.get() > progress.total / REPORTS_PER_STAGE {
            self.report_now(progress);
        }
    }

    pub fn finish(&self, total: u64) {
        self.report_now(Progress { stage: Stage::Ready, done: total, total });
    }

    fn report_now(&self, progress: Progress) {
        self.current.set(Some(progress));
        self.last_reported.set(progress.done);
        (self.report)(progress);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    #[test]
    fn reports_are_few_and_never_go_back_or_past_the_total() {
        let seen = RefCell::new(Vec::new());
        let record = |progress: Progress| seen.borrow_mut().push((progress.stage, progress.done));
        let reporter = Reporter::new(&record);
        for _attempt in 0..2 {
            reporter.begin(Stage::Load, 10_000);
            (0..7000).for_each(|_| reporter.advance(1));
        }
        reporter.begin(Stage::Prepare, 5);
        let seen = seen.take();
        assert!((100..=130).contains(&seen.len()));
        assert!(seen.windows(2).all(|pair| pair[0] < pair[1] && pair[1].1 <= 10_000));
    }
}
