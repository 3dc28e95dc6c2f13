//! Thunks: functions that enter the capsule, and there call another function with the same arguments.
//!
//! They need no signatures, so they serve entries that are newer than this code. A thunk passes on more arguments
//! than any function has, and the C calling convention lets a function ignore those that it does not. So it reads ten
//! words of its caller's stack, whether or not they are arguments; there are always frames above a call.

use crate::instance::Instance;
use ebb_guest::{Context, Refusal, catch_panic, lock};
use ebb_sys::arch::STUB_SIZE;
use ort_sys::{OrtApi, OrtErrorCode};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{mem, ptr, thread};

/// Calls the real function `$name`, which the runtime must have, from a handler of `$call`.
macro_rules! runtime {
    ($call:expr, $name:ident($($argument:expr),*)) => {
        (&raw const (*$call.runtime_table()).$name).read()($($argument),*)
    };
}

/// Runtime 1.32 needs about 700.
const MOST_THUNKS: usize = 2048;

/// An integer or a pointer.
pub type Word = usize;

/// What a function that returns a status gives if all went well.
pub const SUCCESS: Word = 0;

/// Takes the place of a thunk's function, and gives what that would have.
pub type Handler = unsafe fn(&Call) -> Word;

/// The runtime's functions have at most 12 integers and pointers, and one floating-point number.
#[derive(Clone, Copy)]
struct Arguments {
    words: [Word; 16],
    floats: [f64; 4],
}

struct Target {
    function: Word,
    handler: Option<Handler>,
}

/// By the thunk's number.
static TARGETS: [OnceLock<Target>; MOST_THUNKS] = [const { OnceLock::new() }; _];

/// By function and handler. A linker may have merged two functions that have different handlers.
static NUMBERS: Mutex<BTreeMap<(Word, Option<Word>), usize>> = Mutex::new(BTreeMap::new());

/// The address of the thunk for `function`. `None` if there are too many.
///
/// # Safety
/// `function` is a C function that returns nothing, an integer or a pointer. It throws nothing, unless `handler` sees to
/// that. It is sound to give `handler` any call of it.
pub unsafe fn thunk_for(function: Word, handler: Option<Handler>) -> Option<Word> {
    let mut numbers = lock(&NUMBERS);
    let key = (function, handler.map(|handler| handler as Word));
    let number = numbers.get(&key).copied().unwrap_or(numbers.len());
    TARGETS.get(number)?.get_or_init(|| Target { function, handler });
    numbers.insert(key, number);
    Some(stubs as *const () as Word + number * STUB_SIZE)
}

/// The same, for a function that can do without. A host may have any number of those, and must leave the rest their room.
///
/// # Safety
/// As for [`thunk_for`].
pub unsafe fn thunk_if_plenty(function: Word, handler: Handler) -> Word {
    let numbers = lock(&NUMBERS);
    let is_plenty =
        numbers.len() < MOST_THUNKS / 2 || numbers.contains_key(&(function, Some(handler as Word)));
    drop(numbers);
    // SAFETY: the caller's promise is passed on.
    is_plenty.then(|| unsafe { thunk_for(function, Some(handler)) }).flatten().unwrap_or(function)
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    ebb_sys::numbered_stubs!(MOST_THUNKS, arrive)
}

/// Defines the two functions that spell out every argument.
macro_rules! with_arguments {
    ($($word:ident)*; $($float:ident)*) => {
        /// Where each stub goes on to. Its number comes as the bits of a further floating-point argument, since a stub
        /// can set that without moving any other.
        unsafe extern "C" fn arrive($($word: Word,)* $($float: f64,)* number: f64) -> Word {
            let arguments = Arguments { words: [$($word),*], floats: [$($float),*] };
            let target = TARGETS[number.to_bits() as usize].get().expect("a thunk is made before it is called");
            // SAFETY: the thunk's caller passes what the target's function asks for.
            unsafe { enter(target, &arguments) }
        }

        impl Arguments {
            /// # Safety
            /// They suit `function`, which is as [`thunk_for`] asks.
            #[inline(always)]
            unsafe fn pass_to(&self, function: Word) -> Word {
                type Function = unsafe extern "C" fn($($word: Word,)* $($float: f64),*) -> Word;
                let ([$($word),*], [$($float),*]) = (self.words, self.floats);
                // SAFETY: the function finds its own arguments in their places, and ignores the rest.
                unsafe { mem::transmute::<Word, Function>(function)($($word,)* $($float),*) }
            }
        }
    };
}
with_arguments!(w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15; f0 f1 f2 f3);

/// # Safety
/// The arguments suit the target's function.
#[inline(always)]
unsafe fn enter(target: &Target, arguments: &Arguments) -> Word {
    let function = target.function;
    let entered = in_capsule(|context, instance| match target.handler {
        // SAFETY: the thread is in the capsule, and the arguments suit the function.
        None => unsafe { arguments.pass_to(function) },
        // SAFETY: `thunk_for` was promised that the handler takes this function's calls.
        Some(handler) => unsafe { handle(handler, &Call { context, instance, function, arguments }) },
    });
    // Only the runtime's own destructors can call after the engine has ended, to free what goes with it anyway.
    entered.unwrap_or(0)
}

/// # Safety
/// The handler takes this call.
#[inline(never)]
unsafe fn handle(handler: Handler, call: &Call) -> Word {
    // SAFETY: the caller vouches for the call.
    catch_panic(|| unsafe { handler(call) }).unwrap_or_else(|_| call.fail("a bug in Ebb: a panic"))
}

/// Runs `work` in the capsule. `None` once the engine has ended.
#[inline(always)]
pub fn in_capsule<R>(mut work: impl FnMut(&Context, &Instance) -> R) -> Option<R> {
    loop {
        let entered = ebb_guest::call_as_is(|context| {
            let instance = Instance::get(context)?;
            Some(instance.engine.capsule().enter_with(context, |_| work(context, instance)))
        });
        match entered {
            Ok(answer) => return answer,
            // A function cannot be failed without knowing its type. So it waits for another call to end, and to give
            // its context back.
            Err(Refusal::OutOfMemory | Refusal::TooManyThreads) => thread::sleep(Duration::from_millis(1)),
            Err(_) => return None,
        }
    }
}

/// One call of a thunk that has a handler. The thread is in the capsule.
pub struct Call<'a> {
    pub context: &'a Context,
    pub instance: &'a Instance,
    function: Word,
    arguments: &'a Arguments,
}

impl<'a> Call<'a> {
    /// The integer or pointer at this place among the arguments. Of a narrower integer, only the low bits count.
    pub fn word(&self, place: usize) -> Word {
        self.arguments.words[place]
    }

    pub fn pointer<T>(&self, place: usize) -> *mut T {
        ptr::with_exposed_provenance_mut(self.word(place))
    }

    /// # Safety
    /// That argument is null or a C string.
    pub unsafe fn text(&self, place: usize) -> Option<&'a CStr> {
        let text = self.pointer::<c_char>(place);
        // SAFETY: it is a C string, which lasts as long as the call.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
    }

    /// Calls the real function.
    ///
    /// # Safety
    /// Nothing that the arguments point to has been released, as by an earlier call of this.
    pub unsafe fn forward(&self) -> Word {
        // SAFETY: the arguments are the caller's own.
        unsafe { self.arguments.pass_to(self.function) }
    }

    /// Calls the real function with other values at some places.
    ///
    /// # Safety
    /// As for [`forward`](Self::forward), and the values suit their places.
    pub unsafe fn forward_with(&self, changes: &[(usize, Word)]) -> Word {
        let mut arguments = *self.arguments;
        for &(place, value) in changes {
            arguments.words[place] = value;
        }
        // SAFETY: the caller vouches for what is not the host's own.
        unsafe { arguments.pass_to(self.function) }
    }

    /// The address of the real function.
    pub fn function(&self) -> Word {
        self.function
    }

    pub fn runtime_table(&self) -> *const OrtApi {
        self.instance.engine.runtime().table()
    }

    /// A new status, for the host to release.
    pub fn fail(&self, message: impl Display) -> Word {
        let message = CString::new(message.to_string().replace('\0', "")).unwrap_or_default();
        // SAFETY: the message is a C string, which is copied.
        unsafe { runtime!(self, CreateStatus(OrtErrorCode::ORT_FAIL, message.as_ptr())) }
            .0
            .expose_provenance()
    }

    /// # Safety
    /// `status` is [`SUCCESS`], or a status that nobody else will release.
    pub unsafe fn discard(&self, status: Word) {
        // SAFETY: the status is released once, and null is allowed.
        unsafe { runtime!(self, ReleaseStatus(ptr::with_exposed_provenance_mut(status))) };
    }
}
