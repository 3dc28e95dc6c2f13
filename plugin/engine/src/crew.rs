//! The threads that make an engine's submitted runs. Its background bindings share them, and they end with the last.
//!
//! A queue would need a lock or an allocation to add to. So each job has a [`Turn`], in which it draws a ticket, and a
//! thread that is woken looks through the jobs for the lowest.

use crate::error::Result;
use crate::leased::Leased;
use crate::sync::{AtomicUsize, Condvar, Mutex, lock};
use ebb_capsule::LogLine;
use ebb_guest::{AtWork, Context};
use ebb_sys::wake::Semaphore;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};
use tracing::Level;

const IDLE: usize = 0;
const TAKEN: usize = 1;
const FIRST_TICKET: usize = 2;
/// Added to any of those for good, so that nothing is queued that no thread would take.
const CLOSED: usize = 1 << (usize::BITS - 1);

/// Whether a job is idle, waits with a ticket, or has been taken. The job's memory passes from its caller to the
/// thread that takes it, and back, with each change.
#[derive(Default)]
pub struct Turn(AtomicUsize);

impl Turn {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.0.load(Acquire) & !CLOSED == IDLE
    }

    pub fn is_closed(&self) -> bool {
        self.0.load(Relaxed) & CLOSED != 0
    }

    /// False unless it was idle and open.
    fn queue(&self, ticket: usize) -> bool {
        self.0.compare_exchange(IDLE, ticket, Release, Relaxed).is_ok()
    }

    fn ticket(&self) -> Option<usize> {
        Some(self.0.load(Relaxed) & !CLOSED).filter(|&ticket| ticket >= FIRST_TICKET)
    }

    /// Takes it if it is waiting. The taker must end it.
    fn take(&self) -> bool {
        let taken = |state: usize| (state & !CLOSED >= FIRST_TICKET).then_some((state & CLOSED) | TAKEN);
        self.0.fetch_update(Acquire, Relaxed, taken).is_ok()
    }

    /// Closes it, and takes it if it is waiting.
    fn close(&self) -> bool {
        self.0.fetch_or(CLOSED, Relaxed);
        self.take()
    }

    pub fn end(&self) {
        self.0.fetch_sub(TAKEN - IDLE, Release);
    }
}

/// Something that can be submitted again and again.
pub trait Job: Send + Sync {
    fn turn(&self) -> &Turn;
    /// Does the work, and ends the turn.
    fn serve(&self, context: &Context);
    /// Whether it is being released, or its tenant is shutting down.
    fn is_closed(&self) -> bool;
    /// Ends the turn without the work.
    fn turn_away(&self);
}

/// How jobs are submitted.
pub struct Bell {
    next_ticket: AtomicUsize,
    /// At least the number of jobs that wait.
    rung: Semaphore,
}

impl Bell {
    /// False unless the turn was idle and open. It is async-signal-safe.
    pub fn submit(&self, turn: &Turn) -> bool {
        let is_queued = turn.queue(self.next_ticket.fetch_add(1, Relaxed));
        if is_queued {
            self.rung.post();
        }
        is_queued
    }
}

#[derive(Default)]
struct Roster {
    jobs: Vec<Arc<dyn Job>>,
    /// The addresses of the jobs that threads hold at the moment.
    in_hand: Vec<usize>,
    is_ending: bool,
}

/// What the threads share.
#[derive(Default)]
struct Board {
    roster: Mutex<Roster>,
    put_down: Condvar,
}

fn address_of(job: &Arc<dyn Job>) -> usize {
    Arc::as_ptr(job).addr()
}

impl Board {
    /// Has `serve` do the job that has waited longest, if any is waiting. False once the crew is ending.
    fn serve_next(&self, serve: impl FnOnce(&dyn Job)) -> bool {
        let mut roster = lock(&self.roster);
        let waiting = roster.jobs.iter().filter_map(|job| Some((job.turn().ticket()?, job)));
        // Turns are taken only under the lock.
        let next =
            waiting.min_by_key(|&(ticket, _)| ticket).map(|(_, job)| job).filter(|job| job.turn().take());
        let Some(job) = next.cloned() else { return !roster.is_ending };
        let address = address_of(&job);
        roster.in_hand.push(address);
        drop(roster);

        serve(&*job);
        drop(job);
        let mut roster = lock(&self.roster);
        let index = roster.in_hand.iter().position(|&held| held == address).expect("it was added above");
        roster.in_hand.swap_remove(index);
        self.put_down.notify_all();
        true
    }

    fn remove(&self, job: &Arc<dyn Job>) {
        let mut roster = lock(&self.roster);
        roster.jobs.retain(|listed| address_of(listed) != address_of(job));
        if job.turn().close() {
            job.turn_away();
        }
        while roster.in_hand.contains(&address_of(job)) {
            roster = self.put_down.wait(roster).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

pub struct Crew {
    pub bell: Arc<Bell>,
    board: Arc<Board>,
    /// They are joined as this drops, after the crew has told them to end.
    threads: Mutex<Vec<Box<dyn Send>>>,
}

impl Crew {
    pub fn new() -> Self {
        let bell = Bell { next_ticket: AtomicUsize::new(FIRST_TICKET), rung: Semaphore::default() };
        Self { bell: Arc::new(bell), board: Arc::default(), threads: Mutex::default() }
    }

    /// Lists a job, and starts a thread unless there is one for each job, or as many as the engine's `threads`.
    pub fn add(&self, context: &Context, engine: &dyn Leased, job: Arc<dyn Job>) -> Result<()> {
        let mut threads = lock(&self.threads);
        if threads.len() < engine.configuration().threads.min(lock(&self.board.roster).jobs.len() + 1) {
            let (bell, board) = (self.bell.clone(), self.board.clone());
            let work = Box::new(move |context: &Context| serve_all(context, &bell, &board));
            match engine.spawn(context, c"ebb-runner", work) {
                Ok(thread) => threads.push(thread),
                Err(cause) if threads.is_empty() => {
                    crate::bail!(Busy, "cannot start the thread that a background binding needs: {cause}")
                }
                Err(cause) => engine.log().add(LogLine {
                    level: Level::WARN,
                    target: module_path!(),
                    message: format!("going on with {} threads for submitted runs: {cause}", threads.len()),
                }),
            }
        }
        lock(&self.board.roster).jobs.push(job);
        Ok(())
    }

    /// Takes a job off the list, and waits until no thread holds it. So a thread is never the one to drop a job, which
    /// could mean joining threads, and so calling libc's `free`.
    pub fn remove(&self, job: &Arc<dyn Job>) {
        self.board.remove(job);
    }

    /// Refuses further runs of the jobs that are closed, and ends those that wait. Their owners must not have to wait for
    /// the runs of others.
    pub fn turn_away_closed(&self) {
        let roster = lock(&self.board.roster);
        roster
            .jobs
            .iter()
            .filter(|job| job.is_closed() && job.turn().close())
            .for_each(|job| job.turn_away());
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        lock(&self.board.roster).is_ending = true;
        lock(&self.threads).iter().for_each(|_| self.bell.rung.post());
    }
}

fn serve_all(context: &Context, bell: &Bell, board: &Board) {
    // Otherwise `submit` could return only after much of the run.
    ebb_sys::thread::never_preempt_on_waking();
    loop {
        bell.rung.wait();
        let _at_work = AtWork::begin(context);
        if !board.serve_next(|job| job.serve(context)) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model;
    use loom::cell::UnsafeCell;
    use loom::thread::{JoinHandle, spawn};

    /// loom fails on any two uses of `memory` that are not ordered.
    #[derive(Default)]
    struct Lent {
        turn: Turn,
        memory: std::sync::Mutex<UnsafeCell<()>>,
    }

    impl Lent {
        fn touch(&self) {
            self.memory.lock().unwrap().with_mut(|_| ());
        }
    }

    impl Job for Lent {
        fn turn(&self) -> &Turn {
            &self.turn
        }

        fn serve(&self, _: &Context) {
            unreachable!("the tests have no context")
        }

        fn is_closed(&self) -> bool {
            false
        }

        fn turn_away(&self) {
            self.turn.end();
        }
    }

    fn board_with(lent: &Arc<Lent>) -> Arc<Board> {
        let board = Arc::new(Board::default());
        lock(&board.roster).jobs.push(lent.clone());
        board
    }

    /// Gives the number of runs that it made.
    fn serve_on_a_thread(board: &Arc<Board>, lent: &Arc<Lent>) -> JoinHandle<usize> {
        let (board, lent) = (board.clone(), Arc::downgrade(lent));
        spawn(move || {
            let mut runs = 0;
            board.serve_next(|job| {
                lent.upgrade().unwrap().touch();
                runs += 1;
                job.turn().end();
            });
            runs
        })
    }

    #[test]
    fn a_submitted_job_is_served_once_and_a_poll_that_finds_it_ended_has_its_memory_back() {
        model(|| {
            let lent = Arc::<Lent>::default();
            let board = board_with(&lent);
            let first = serve_on_a_thread(&board, &lent);
            lent.touch();
            assert!(lent.turn.queue(FIRST_TICKET));
            let second = serve_on_a_thread(&board, &lent);
            if lent.turn.is_idle() {
                lent.touch();
            }
            assert_eq!(first.join().unwrap() + second.join().unwrap(), 1);
            assert!(lent.turn.is_idle());
        });
    }

    #[test]
    fn only_one_of_two_submits_is_accepted() {
        model(|| {
            let turn = Arc::<Turn>::default();
            let other = turn.clone();
            let other = spawn(move || other.queue(FIRST_TICKET));
            assert_ne!(turn.queue(FIRST_TICKET + 1), other.join().unwrap());
        });
    }

    #[test]
    fn a_submit_that_races_with_removal_is_refused_or_ended() {
        model(|| {
            let lent = Arc::<Lent>::default();
            let board = board_with(&lent);
            let submitter = lent.clone();
            let submitter = spawn(move || submitter.turn.queue(FIRST_TICKET));
            board.remove(&(lent.clone() as Arc<dyn Job>));
            submitter.join().unwrap();
            assert!(lent.turn.is_idle());
        });
    }

    #[test]
    fn a_job_that_has_been_removed_is_idle_and_no_thread_holds_it() {
        model(|| {
            let lent = Arc::<Lent>::default();
            let board = board_with(&lent);
            assert!(lent.turn.queue(FIRST_TICKET));
            let runner = serve_on_a_thread(&board, &lent);
            board.remove(&(lent.clone() as Arc<dyn Job>));
            assert!(lent.turn.is_idle());
            assert_eq!(Arc::strong_count(&lent), 1);
            lent.touch();
            runner.join().unwrap();
        });
    }
}
