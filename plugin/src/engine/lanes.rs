//! Stopping operations: by token, timeout, memory limit or shutdown.
//!
//! Each context has a lane, where its operation can be found by whoever wants to stop it. Callers therefore
//! share no lock. The runtime looks at its flag only between nodes, which is the grain of all four.

use crate::capsule::{Shortage, Thread, Watcher, context};
use crate::error::{Result, error};
use crate::lock;
use crate::ort::{Runner, Runtime, SessionOptions};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{iter, ptr};

#[derive(Default)]
pub struct Token(AtomicBool);

#[derive(Clone, Copy)]
enum Stop {
    Cancelled,
    Shutdown,
    TimedOut(Duration),
    Short(Shortage),
}

#[derive(Default)]
struct State {
    token: Option<Arc<Token>>,
    deadline: Option<(Instant, Duration)>,
    load: Option<Arc<SessionOptions>>,
    stop: Option<Stop>,
}

struct Lane {
    /// `None` while idle.
    state: Mutex<Option<State>>,
    runner: Runner,
}

impl Lane {
    /// Stops the operation, if there is one and `why` gives a reason. The first reason stands.
    fn stop(&self, why: impl FnOnce(&State) -> Option<Stop>) {
        if let Some(state) = &mut *lock(&self.state)
            && state.stop.is_none()
            && let Some(stop) = why(state)
        {
            state.stop = Some(stop);
            self.runner.set_stopped(true);
            state.load.iter().for_each(|load| load.cancel());
        }
    }
}

/// Lanes by context index, made on demand and never moved.
#[derive(Default)]
struct Block {
    lanes: [OnceBox<Lane>; 32],
    next: OnceBox<Block>,
}

#[derive(Default)]
struct Shared {
    first: Block,
    closed: AtomicBool,
    /// When the timer next wakes.
    alarm: Mutex<Option<Instant>>,
    alarm_moved: Condvar,
}

impl Shared {
    fn all(&self) -> impl Iterator<Item = &Lane> {
        // Pairs with the fence in `begin`: either this sees a new lane, or its operation sees our flag.
        std::sync::atomic::fence(SeqCst);
        iter::successors(Some(&self.first), |block| block.next.get())
            .flat_map(|block| &block.lanes)
            .filter_map(OnceBox::get)
    }

    fn keep_time(&self) {
        let mut alarm = lock(&self.alarm);
        while !self.closed.load(SeqCst) {
            let now = Instant::now();
            *alarm = None;
            for lane in self.all() {
                lane.stop(|state| {
                    let (deadline, timeout) = state.deadline?;
                    if deadline > now {
                        *alarm = Some(alarm.map_or(deadline, |earlier| earlier.min(deadline)));
                    }
                    (deadline <= now).then_some(Stop::TimedOut(timeout))
                });
            }
            alarm = match *alarm {
                Some(at) => {
                    self.alarm_moved.wait_timeout(alarm, at - now).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.alarm_moved.wait(alarm).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}

pub struct Lanes {
    /// Started by the first run that has a timeout.
    timer: Mutex<Option<Thread>>,
    shared: Arc<Shared>,
    runtime: Arc<Runtime>,
}

impl Lanes {
    pub fn new(runtime: &Arc<Runtime>) -> Self {
        Self { timer: Mutex::default(), shared: Arc::default(), runtime: runtime.clone() }
    }

    pub fn begin(&self, token: Option<Arc<Token>>, timeout: Option<Duration>) -> Result<Operation<'_>> {
        let (mut block, index) = (&self.shared.first, context::index());
        for _ in 0..index / block.lanes.len() {
            block = block.next.get_or_init(Box::default);
        }
        let slot = &block.lanes[index % block.lanes.len()];
        let lane = match slot.get() {
            Some(lane) => lane,
            None => {
                let runner = Runner::new(&self.runtime)?;
                let lane = slot.get_or_init(|| Box::new(Lane { state: Mutex::default(), runner }));
                std::sync::atomic::fence(SeqCst);
                lane
            }
        };
        let deadline = timeout.map(|timeout| (Instant::now() + timeout, timeout));
        let mut state = lock(&lane.state);
        if self.shared.closed.load(SeqCst) {
            return Err(Stop::Shutdown.into());
        }
        if token.as_ref().is_some_and(|token| token.0.load(SeqCst)) {
            return Err(Stop::Cancelled.into());
        }
        *state = Some(State { token, deadline, ..State::default() });
        drop(state);
        let operation = Operation(lane);
        deadline.map_or(Ok(()), |(deadline, _)| self.wake_by(deadline))?;
        Ok(operation)
    }

    fn wake_by(&self, deadline: Instant) -> Result<()> {
        let mut timer = lock(&self.timer);
        if timer.is_none() {
            let shared = self.shared.clone();
            let started = self.runtime.capsule.spawn(c"ebb-timer", move || shared.keep_time());
            *timer = Some(started.map_err(|cause| {
                error!(EBB_BUSY, "cannot start the thread that a timeout needs: {cause}")
            })?);
        }
        if lock(&self.shared.alarm).is_none_or(|alarm| deadline < alarm) {
            self.shared.alarm_moved.notify_one();
        }
        Ok(())
    }

    pub fn cancel(&self, token: &Token) {
        token.0.store(true, SeqCst);
        let uses_it = |state: &State| state.token.as_deref().is_some_and(|own| ptr::eq(own, token));
        self.shared.all().for_each(|lane| lane.stop(|state| uses_it(state).then_some(Stop::Cancelled)));
    }

    pub fn close(&self) {
        self.shared.closed.store(true, SeqCst);
        self.shared.all().for_each(|lane| lane.stop(|_| Some(Stop::Shutdown)));
        let _alarm = lock(&self.shared.alarm);
        self.shared.alarm_moved.notify_one();
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.close();
    }
}

impl From<Stop> for crate::error::Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => error!(EBB_CANCELLED, "the call was cancelled"),
            Stop::Shutdown => {
                error!(EBB_CANCELLED, "the call was cancelled, because the engine is shutting down")
            }
            Stop::TimedOut(timeout) => {
                error!(EBB_TIMED_OUT, "the run timed out after {} ms", timeout.as_millis())
            }
            Stop::Short(shortage) => shortage.into(),
        }
    }
}

/// A load or a run that can be stopped.
pub struct Operation<'a>(&'a Lane);

impl Operation<'_> {
    pub fn runner(&self) -> &Runner {
        &self.0.runner
    }

    /// Names the options of the load under way, so that a stop reaches it.
    pub fn set_load(&self, options: Option<Arc<SessionOptions>>) {
        // The old options are released after the lock, since freeing can report to this lane.
        let _old = lock(&self.0.state).as_mut().map(|state| std::mem::replace(&mut state.load, options));
    }

    /// The reason, if it has been stopped. That outranks whatever the runtime made of being stopped.
    pub fn check(&self) -> Result<()> {
        let stop = lock(&self.0.state).as_ref().and_then(|state| state.stop);
        stop.map_or(Ok(()), |stop| Err(stop.into()))
    }
}

impl Watcher for Operation<'_> {
    fn short_of_memory(&self, shortage: Shortage) {
        self.0.stop(|_| Some(Stop::Short(shortage)));
    }

    fn is_stopped(&self) -> bool {
        lock(&self.0.state).as_ref().is_some_and(|state| state.stop.is_some())
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        let state = lock(&self.0.state).take();
        if state.is_some_and(|state| state.stop.is_some()) {
            self.0.runner.set_stopped(false);
        }
    }
}
