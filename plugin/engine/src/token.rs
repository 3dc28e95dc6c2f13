//! Tokens, through which one thread stops the loads and runs of others.
//!
//! Cancelling is async-signal-safe, so it cannot wait for the lock on the token's list: the thread that it has
//! interrupted may hold that. It leaves the work to the holder instead, who looks at the token after unlocking.

use crate::sync::{AtomicBool, Mutex, fence, lock};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, TryLockError};

/// What makes a load or a run stop.
pub trait StopFlag: Send + Sync {
    /// This must be async-signal-safe.
    fn raise(&self);
}

type Flags = Vec<Arc<dyn StopFlag>>;

/// Lets one thread stop the loads and runs of others, now and later.
#[derive(Default)]
pub struct Token {
    is_cancelled: AtomicBool,
    /// Those of the work that is under way with it.
    flags: Mutex<Flags>,
}

/// Keeps a flag on a token's list.
#[must_use]
pub struct Link {
    token: Arc<Token>,
    flag: Arc<dyn StopFlag>,
}

fn raise_all(flags: &Flags) {
    flags.iter().for_each(|flag| flag.raise());
}

impl Token {
    /// Stops every load and run that uses it, now or later.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
        // With the fence in `is_cancelled`: either this finds the list unlocked, or its holder finds the mark.
        fence(SeqCst);
        match self.flags.try_lock() {
            Ok(flags) => raise_all(&flags),
            Err(TryLockError::Poisoned(flags)) => raise_all(flags.get_ref()),
            Err(TryLockError::WouldBlock) => {}
        }
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        fence(SeqCst);
        self.is_cancelled.load(Relaxed)
    }

    /// Has `flag` raised if the token is cancelled before the link drops.
    pub(crate) fn link(self: &Arc<Self>, flag: Arc<dyn StopFlag>) -> Link {
        self.change_flags(|flags| flags.push(flag.clone()));
        Link { token: self.clone(), flag }
    }

    fn change_flags(&self, change: impl FnOnce(&mut Flags)) {
        change(&mut lock(&self.flags));
        if self.is_cancelled() {
            raise_all(&lock(&self.flags));
        }
    }
}

impl Link {
    pub fn token(&self) -> &Arc<Token> {
        &self.token
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.token.change_flags(|flags| flags.retain(|flag| !Arc::ptr_eq(flag, &self.flag)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model;
    use loom::thread::spawn;

    impl StopFlag for AtomicBool {
        fn raise(&self) {
            self.store(true, Relaxed);
        }
    }

    #[test]
    fn a_cancel_reaches_work_that_begins_meanwhile_and_work_whose_neighbour_ends() {
        model(|| {
            let token = Arc::new(Token::default());
            let [old, ending, new] = [(); 3].map(|()| Arc::new(AtomicBool::new(false)));
            let _old_link = token.link(old.clone());
            let ending_link = token.link(ending);
            let canceller = spawn({
                let token = token.clone();
                move || token.cancel()
            });
            let _new_link = token.link(new.clone());
            drop(ending_link);
            canceller.join().unwrap();
            assert!(old.load(Relaxed) && new.load(Relaxed));
        });
    }

    #[test]
    fn a_cancel_that_interrupts_the_holder_of_the_list_does_not_wait_and_is_not_lost() {
        model(|| {
            let token = Arc::new(Token::default());
            let flag = Arc::new(AtomicBool::new(false));
            let _link = token.link(flag.clone());
            token.change_flags(|_| token.cancel());
            assert!(flag.load(Relaxed));
        });
    }
}
