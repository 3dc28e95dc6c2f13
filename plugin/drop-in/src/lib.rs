//! The drop-in: a library with the name, the exports and the API of ONNX Runtime, which runs the real one in a capsule
//! and throws that away when it is unloaded.
//!
//! The host gets copies of the runtime's tables, in which each entry is a *thunk*: it enters the capsule, and calls
//! the real function. A few thunks have a *handler*, which is called in place of that function.
//!
//! Each module uses only those above it in this list:
//!
//! | Module | What |
//! |---|---|
//! | `variables`, `report` | What the environment asks for, and what is written because of that |
//! | `instance` | The one engine, from the first call until the library is unloaded |
//! | `thunks`, `tables` | Entering the capsule from any function, and copying a table of functions |
//! | `proxies` | Standing in for an object that has functions in it, and calling the host's code |
//! | `environment`, `options`, `allocators`, `threads`, `operators`, `operator_libraries`, `sessions`, `runs` | Handlers |
//! | `entries` | Which entry has which handler |
//! | `exports`, `unload` | The library's beginning and its end |
//!
//! Every handler is `unsafe` on the same terms: its call has the arguments that `onnxruntime_c_api.h` asks for, of an
//! entry that `entries` gives it. Each `SAFETY` comment says which part of that it uses.

#[macro_use]
mod thunks;

mod allocators;
mod entries;
mod environment;
mod exports;
mod instance;
mod operator_libraries;
mod operators;
mod options;
mod proxies;
mod report;
mod runs;
mod sessions;
mod tables;
mod threads;
mod unload;
mod variables;

#[cfg(not(panic = "unwind"))]
compile_error!("Ebb never aborts its host, so it must be built with panic = \"unwind\"");

// SAFETY: the host may use what a call has allocated only while the library is loaded, as it would the runtime's own
// memory. At `exit` the engine stays, and keeps all of it mapped. Nothing here has a thread-local.
ebb_guest::install!(unsafe);
