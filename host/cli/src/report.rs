//! Parts of reports that several subcommands print.

use std::io;
use std::time::Duration;

use ebb_host::measure::{Figures, Metric};
use ebb_host::{EngineInfo, Memory};
use serde_json::{Value, json};

use crate::table::{row, table};

/// The process's figures, or `None` where `/proc` is absent or hidden, as in a chroot or a sandbox.
pub fn figures() -> io::Result<Option<Figures>> {
    match Figures::now() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            Ok(None)
        }
        figures => figures.map(Some),
    }
}

/// By how much the process's anonymous memory has grown since `before`, if that can be known.
pub fn anonymous_growth(before: Option<Figures>) -> io::Result<Option<i64>> {
    Ok(figures()?.zip(before).map(|(now, before)| (now - before)[Metric::AnonymousMemory]))
}

/// The process's figures at three moments.
pub struct ProcessMemory {
    before: Figures,
    loaded: Figures,
    after: Figures,
}

impl ProcessMemory {
    pub fn new(before: Option<Figures>, loaded: Option<Figures>, after: Option<Figures>) -> Option<Self> {
        Some(Self { before: before?, loaded: loaded?, after: after? })
    }

    pub fn to_json(&self) -> Value {
        let object = |figures: &Figures| -> Value {
            let all = figures.iter().map(|(metric, value)| (metric.key(), value));
            all.chain([("resident_bytes", figures.resident_bytes())]).collect()
        };
        let [before, loaded, after] = [&self.before, &self.loaded, &self.after].map(object);
        json!({ "before": before, "loaded": loaded, "after_unload": after })
    }

    pub fn to_text(&self) -> String {
        let line = |name: &str, unit: Metric, value: &dyn Fn(&Figures) -> i64| {
            let [before, loaded, after] = [&self.before, &self.loaded, &self.after].map(value);
            row![
                name,
                unit.amount(before),
                unit.amount(loaded),
                unit.amount(after),
                format!("{:+}", unit.amount(after - before))
            ]
        };
        let metrics = [Metric::AnonymousMemory, Metric::VirtualSize, Metric::Mappings, Metric::Threads];
        let head = [
            row!["This process", "before", "loaded", "after unload", "left"],
            line("resident memory", Metric::AnonymousMemory, &Figures::resident_bytes),
        ];
        table(
            head.into_iter()
                .chain(metrics.map(|metric| line(&metric.to_string(), metric, &|figures| figures[metric]))),
        )
    }
}

pub fn engine_json(info: &EngineInfo) -> Value {
    json!({
        "plugin_version": info.plugin_version,
        "runtime_version": info.runtime_version,
        "runtime_path": info.runtime_path.to_string_lossy(),
        "threads": info.threads,
        "providers": info.providers,
    })
}

pub fn memory_json(memory: &Memory) -> Value {
    memory.fields().collect()
}

/// Every time in JSON is in milliseconds.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}
