//! The helper: the plugin's own file, run as a program.
//!
//! | Module | What |
//! |---|---|
//! | `objects` | What the host has numbers for |
//! | `arguments` | A request's tensors, values and files, as the engine takes them |
//! | `farewell` | Telling the host why the process ends |
//! | `server` | Doing one request |
//! | `channel` | The thread at the end of one channel |
//! | `control` | The first thread, which starts those and stops their calls |

mod arguments;
mod channel;
mod control;
mod farewell;
mod objects;
mod server;

pub use control::main;
