//! The host's end. Each module uses only those above it:
//!
//! | Module | What |
//! |---|---|
//! | `program`, `keeper` | What is run, and the thread that starts it and waits for its end |
//! | `paths` | The caller's paths, as a helper has to be given them |
//! | `ceiling` | The most memory that a helper may have |
//! | `watch`, `ending` | Why a call may stop waiting, and what it is told if the helper has died |
//! | `life` | One helper's process, from outside |
//! | `channel`, `helper` | One call, and the channels of one helper |
//! | `twin` | An object's counterpart in the helper, which is made again in the next one |
//! | `supervisor` | Which helper is the present one |
//! | `region`, `staging` | Shared memory, and getting a call's tensors into it |
//! | `original` | The files that are kept in order to load again |
//! | `engine` | All of that for one engine |
//! | `value`, `adapter`, `arguments`, `model`, `binding` | The objects of its handles |
//! | `backend` | Those, as the plugin's entries see them |

mod adapter;
mod arguments;
mod backend;
mod binding;
mod ceiling;
mod channel;
mod ending;
mod engine;
mod helper;
mod keeper;
mod life;
mod model;
mod original;
mod paths;
mod program;
mod region;
mod staging;
mod supervisor;
mod twin;
mod value;
mod watch;

pub use adapter::Adapter;
pub use engine::Isolated;
pub use value::Value;
