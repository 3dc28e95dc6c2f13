//! A small C library in a capsule: what it is charged and refused, and what it gets on threads and in scopes
//! that are not its own. `probe.c` is the library.

use ebb_capsule::{
    Capsule, Fault, Limit, Log, Options, Profile, Purpose, Request, Scheduling, Shortage, Watcher,
};
use ebb_guest::{AtWork, Refusal, call};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

ebb_guest::install!(unsafe);

const MIB: usize = 1 << 20;

static PROFILE: Profile = Profile {
    environment: &[(c"PROBE_SETTING", c"from the profile")],
    safe_imports: "usleep",
    ..Profile::new(c"probe")
};

#[repr(C)]
#[derive(Clone, Copy)]
struct Probe {
    malloc: extern "C" fn(usize) -> *mut u8,
    realloc: unsafe extern "C" fn(*mut u8, usize) -> *mut u8,
    usable_size: unsafe extern "C" fn(*mut u8) -> usize,
    getenv: unsafe extern "C" fn(*const c_char) -> *const c_char,
    count: extern "C" fn() -> c_int,
    detach_a_thread: extern "C" fn(&'static AtomicI32),
    detach_a_server: extern "C" fn(),
    use_on_a_thread: extern "C" fn(usize),
}

/// One test forks, which is safe only while no other holds a lock.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    ebb_guest::lock(&TURN)
}

fn open() -> (Arc<Capsule>, Probe) {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libprobe.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/probe.c");
    assert!(
        Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status().unwrap().success()
    );
    let log = Arc::new(Log::new(None));
    let options = Options {
        memory_limit: 64 * MIB,
        on_overrun: None,
        scheduling: Scheduling::default(),
        log,
        may_print: false,
    };
    // SAFETY: the library is the one that was just built.
    let capsule =
        call(|context| unsafe { Capsule::open(context, &library, &PROFILE, options) }).unwrap().unwrap();
    // SAFETY: the entry is this table, and the tests use it only while they hold the capsule.
    let probe = unsafe { *capsule.entry().cast::<Probe>() };
    (capsule, probe)
}

#[derive(Default)]
struct LastShortage(Cell<Option<Shortage>>);

impl Watcher for LastShortage {
    fn short_of_memory(&self, shortage: Shortage) {
        self.0.set(Some(shortage));
    }

    fn is_stopped(&self) -> bool {
        false
    }

    fn refuses(&self, request: &Request) -> bool {
        request.size >= 4 * MIB
    }
}

#[test]
fn the_watcher_decides_what_is_refused_and_hears_of_all() {
    let _alone = alone();
    let (capsule, probe) = open();
    call(|context| {
        let account = capsule.open_account(context, MIB, Fault::default()).unwrap();
        let watcher = LastShortage::default();
        let malloc = |size| {
            capsule.charge(context, Some(&account), Purpose::Scratch, &watcher, || (probe.malloc)(size))
        };

        assert!(!malloc(MIB / 2).is_null());
        assert_eq!(watcher.0.take(), None);
        assert!(malloc(4 * MIB).is_null());
        assert_eq!(
            watcher.0.take(),
            Some(Shortage { limit: Limit::Account(MIB), used: MIB / 2, request: 4 * MIB })
        );
        assert!(!malloc(2 * MIB).is_null());
        assert_eq!(
            watcher.0.take(),
            Some(Shortage { limit: Limit::Account(MIB), used: MIB / 2, request: 2 * MIB })
        );

        // With no watcher, nothing is refused, and the account is not charged.
        assert!(!capsule.enter(|_| (probe.malloc)(80 * MIB)).is_null());
        assert_eq!(account.usage().live, MIB / 2 + 2 * MIB);
    })
    .unwrap();
}

#[test]
fn the_watcher_hears_of_a_limit_that_only_a_worker_crossed() {
    let _alone = alone();
    let (capsule, probe) = open();
    call(|context| {
        let account = capsule.open_account(context, MIB, Fault::default()).unwrap();
        let watcher = LastShortage::default();
        let limit_crossed_by = |size| {
            capsule.charge(context, Some(&account), Purpose::Scratch, &watcher, || {
                (probe.use_on_a_thread)(size)
            });
            watcher.0.take().map(|shortage| shortage.limit)
        };
        assert_eq!(limit_crossed_by(2 * MIB), Some(Limit::Account(MIB)));
        assert_eq!(limit_crossed_by(MIB / 2), None);
    })
    .unwrap();
}

#[test]
fn the_profile_gives_the_environment() {
    let _alone = alone();
    let (capsule, probe) = open();
    // SAFETY: the name is a C string, and so is the profile's value.
    let setting = || unsafe { CStr::from_ptr((probe.getenv)(c"PROBE_SETTING".as_ptr())) };
    assert_eq!(capsule.enter(|_| setting()), c"from the profile");
    assert_eq!(setting(), c"from the profile", "on a thread that is in no capsule");
}

#[test]
fn a_scope_that_ends_in_a_panic_gives_way_to_the_outer_one() {
    let _alone = alone();
    let (outer, probe) = open();
    let (inner, _) = open();
    let before = [outer.live_bytes(), inner.live_bytes()];
    outer.enter(|_| {
        assert!(catch_unwind(AssertUnwindSafe(|| inner.enter(|_| panic!("on purpose")))).is_err());
        (probe.malloc)(MIB);
    });
    assert_eq!([outer.live_bytes(), inner.live_bytes()], [before[0] + MIB, before[1]]);
}

#[test]
fn a_thread_local_is_its_own_capsules_whichever_one_the_thread_is_in() {
    let _alone = alone();
    let (first, of_first) = open();
    let (_second, of_second) = open();
    let counts = first
        .enter(|_| [of_first.count, of_second.count, of_second.count, of_first.count].map(|count| count()));
    assert_eq!(counts, [11, 11, 12, 12]);
}

#[test]
fn a_detached_thread_ends_before_the_destructors_run() {
    static FINISHED_BEFORE_DESTRUCTOR: AtomicI32 = AtomicI32::new(-1);
    let _alone = alone();
    let (capsule, probe) = open();
    capsule.enter(|_| (probe.detach_a_thread)(&FINISHED_BEFORE_DESTRUCTOR));
    drop(capsule);
    assert_eq!(FINISHED_BEFORE_DESTRUCTOR.load(SeqCst), 1);
}

#[test]
fn a_detached_thread_that_waits_for_a_destructor_is_joined_after_it() {
    let _alone = alone();
    let (capsule, probe) = open();
    capsule.enter(|_| (probe.detach_a_server)());
    assert_eq!(capsule.usage().threads, 1);
    let (sender, dropped) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        drop(capsule);
        sender.send(()).unwrap();
    });
    assert_eq!(dropped.recv_timeout(std::time::Duration::from_secs(120)), Ok(()), "dropping it hangs");
}

/// The child of a fork is refused every call, and still runs the destructors of libraries that hold blocks.
#[test]
fn a_thread_that_is_refused_a_call_keeps_blocks_and_thread_locals_apart_from_libcs() {
    let _alone = alone();
    let (capsule, probe) = open();
    let blocks = capsule.enter(|_| [100, MIB].map(|size| (size, (probe.malloc)(size))));
    let survives_growing = |(size, block): (usize, *mut u8)| {
        // SAFETY: the block is live and has `size` bytes, and is not used after it has been reallocated.
        unsafe {
            block.add(size - 1).write(7);
            (probe.usable_size)(block) >= size && (probe.realloc)(block, 4 * size).add(size - 1).read() == 7
        }
    };
    let _as_if_in_a_call = call(AtWork::begin).unwrap();
    // SAFETY: no other test is at work, and the child leaves without running this process's exit handlers.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let is_refused = call(|_| ()) == Err(Refusal::Forked);
            libc::_exit(i32::from(
                !(is_refused && blocks.into_iter().all(survives_growing) && (probe.count)() == 11),
            ));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
