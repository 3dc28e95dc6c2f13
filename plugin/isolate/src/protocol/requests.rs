//! What the host asks for.
#![forbid(unsafe_code)]

use super::strings::Strings;
use crate::wire::{fields, variants};
use ebb_engine::{Provider, Scheduling};
use std::ffi::CString;
use std::path::PathBuf;

/// What the helper calls one of its objects. It means nothing to the host, or to another helper.
pub type Id = u64;

/// Keys and values.
pub type Settings = Vec<(CString, CString)>;

/// What comes before each request.
pub struct Preamble {
    /// Objects that the host has finished with.
    pub released: Vec<Id>,
    /// The most detailed level that the caller wants of the log.
    pub log_level: Option<tracing::Level>,
}
fields!(Preamble { released, log_level });

/// Each is followed by the type of its reply, if it has one. Those that do not say more do what the ABI's entry does.
pub enum Request {
    /// For those that cannot wait for the next preamble.
    Release {
        objects: Vec<Id>,
    },
    Start {
        options: Start,
    },
    /// In place of `Start`. It gives a [`LoadReply`](super::LoadReply) if the model has come with the engine. The
    /// descriptor is the model's file.
    Wake {
        start: Start,
        origin: Origin,
        options: Load,
    },
    Shutdown,
    SetLogLevel {
        level: tracing::Level,
    },
    Trim,
    /// `EngineDescription`
    Describe,
    /// `ebb_memory`, of the model or else the engine.
    Memory {
        model: Option<Id>,
    },
    ResetPeak {
        model: Option<Id>,
    },
    /// `Id`. The descriptor is its memory.
    MapRegion {
        size: usize,
    },
    /// [`LoadReply`](super::LoadReply). The descriptor is its file.
    Load {
        origin: Origin,
        options: Load,
    },
    /// `Id`. The descriptor is its file.
    LoadAdapter {
        origin: Origin,
    },
    /// `CString`
    EndProfiling {
        model: Id,
    },
    /// `Id`
    Make {
        value: NewValue,
    },
    /// [`Content`](super::Content)
    Fetch {
        value: Id,
    },
    /// A list of [`Given`](super::Given)
    Run {
        model: Id,
        arguments: Arguments,
        options: RunOptions,
    },
    /// `Id`. The pairs are of an output and an input.
    Bind {
        model: Id,
        arguments: Arguments,
        options: RunOptions,
        feedback: Settings,
    },
    /// The arguments include every one that is in a region.
    Rebind {
        binding: Id,
        arguments: Arguments,
    },
    RunBound {
        binding: Id,
    },
    /// A list of [`Given`](super::Given)
    BindingResult {
        binding: Id,
    },
}
variants!(Request {
    0 Release { objects }
    1 Start { options }
    2 Shutdown {}
    3 SetLogLevel { level }
    4 Trim {}
    5 Describe {}
    6 Memory { model }
    7 ResetPeak { model }
    8 MapRegion { size }
    9 Load { origin, options }
    10 LoadAdapter { origin }
    11 EndProfiling { model }
    12 Make { value }
    13 Fetch { value }
    14 Run { model, arguments, options }
    15 Bind { model, arguments, options, feedback }
    16 Rebind { binding, arguments }
    17 RunBound { binding }
    18 BindingResult { binding }
    19 Wake { start, origin, options }
});

/// The options of an engine, each default filled in.
#[derive(Clone)]
pub struct Start {
    pub threads: u32,
    pub runtime_path: PathBuf,
    pub memory_limit: u64,
    pub scheduling: Scheduling,
    pub has_one_pool: bool,
    pub provider_libraries: Vec<CString>,
    pub log_level: Option<tracing::Level>,
    /// What relative paths start from.
    pub working_folder: Option<PathBuf>,
}
fields!(Start {
    threads,
    runtime_path,
    memory_limit,
    scheduling,
    has_one_pool,
    provider_libraries,
    log_level,
    working_folder
});
fields!(Scheduling { nice, cpus });

/// Where in its file a model or an adapter is, and where that came from.
#[derive(Clone)]
pub struct Origin {
    pub offset: u64,
    pub size: u64,
    pub path: Option<PathBuf>,
    pub data_dir: Option<PathBuf>,
    /// Whether the file is only the host's copy of the caller's memory.
    pub was_bytes: bool,
}
fields!(Origin { offset, size, path, data_dir, was_bytes });

/// `LoadOptions`, owned.
#[derive(Clone)]
pub struct Load {
    pub map_weights: bool,
    pub cache_dir: Option<PathBuf>,
    pub threads: u32,
    pub optimization: u32,
    pub memory_limit: u64,
    pub dimensions: Vec<(CString, i64)>,
    pub settings: Settings,
    pub operator_libraries: Vec<CString>,
    pub providers: Vec<Provider>,
    pub profile_prefix: Option<CString>,
    pub reports_progress: bool,
    /// What relative paths start from.
    pub working_folder: Option<PathBuf>,
}
fields!(Load {
    map_weights,
    cache_dir,
    threads,
    optimization,
    memory_limit,
    dimensions,
    settings,
    operator_libraries,
    providers,
    profile_prefix,
    reports_progress,
    working_folder
});
fields!(Provider { name, options });

/// A tensor or a buffer of the caller's.
pub struct Tensor {
    pub dtype: i32,
    pub shape: Vec<i64>,
    pub elements: Elements,
}
fields!(Tensor { dtype, shape, elements });

pub enum Elements {
    Empty,
    InRegion { region: Id, offset: usize },
    Strings { strings: Strings },
}
variants!(Elements { 0 Empty {} 1 InRegion { region, offset } 2 Strings { strings } });

pub enum Feed {
    Tensor { tensor: Tensor },
    Value { value: Id },
}
variants!(Feed { 0 Tensor { tensor } 1 Value { value } });

pub enum NewValue {
    None,
    Tensor { tensor: Tensor },
    Map { keys: Tensor, values: Tensor },
    Sequence { dtype: i32, elements: Vec<Id> },
}
variants!(NewValue { 0 None {} 1 Tensor { tensor } 2 Map { keys, values } 3 Sequence { dtype, elements } });

/// Inputs and outputs, by their names. An output may have a buffer.
pub struct Arguments {
    pub inputs: Vec<(CString, Feed)>,
    pub outputs: Vec<(CString, Option<Tensor>)>,
}
fields!(Arguments { inputs, outputs });

/// Those of a run's options that the helper needs. The host sees to the token and the timeout.
pub struct RunOptions {
    pub in_place: bool,
    pub settings: Settings,
    pub adapters: Vec<Id>,
}
fields!(RunOptions { in_place, settings, adapters });
