//! `ebb cache`: the folder of prepared models and snapshots.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use ebb_cli::error::{Cause, Failure, Result};
use ebb_cli::units::{format_size, parse_duration, parse_size};
use ebb_host::{CacheEntry, CacheState};
use serde_json::{Value, json};

use crate::console::Console;
use crate::options::{CacheArgs, PluginArgs};
use crate::table::{row, table};

#[derive(Debug, clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    cache: CacheArgs,
    #[command(flatten)]
    plugin: PluginArgs,
}

#[derive(Debug, clap::Args)]
pub struct PruneArgs {
    /// Also remove entries not used for this long, such as 30d
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Also remove the least recently used entries until the rest fit in this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Remove every entry that is not being written
    #[arg(long)]
    all: bool,
    /// Only show what would be removed
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    place: ListArgs,
}

pub fn list(args: ListArgs, console: &Console) -> Result<()> {
    let folder = args.cache.folder()?;
    let entries = args.plugin.load()?.list_cache(&folder)?;
    console.report(&to_json(&folder, "entries", &entries), || {
        format!("{}{} in {}", to_table(&entries), total(&entries), folder.display())
    })
}

pub fn verify(args: ListArgs, console: &Console) -> Result<()> {
    let folder = args.cache.folder()?;
    let entries = args.plugin.load()?.list_cache(&folder)?;
    let broken: Vec<_> = entries.iter().filter(|entry| entry.state == CacheState::Broken).cloned().collect();
    let mut json = to_json(&folder, "broken", &broken);
    json["checked"] = entries.len().into();
    console.report(&json, || {
        format!(
            "{}{} broken, of {} in {}",
            to_table(&broken),
            broken.len(),
            total(&entries),
            folder.display()
        )
    })?;
    if broken.is_empty() {
        return Ok(());
    }
    Err(Failure::new(Cause::CheckFailed, "the cache has broken entries; `ebb cache prune` removes them"))
}

pub fn prune(args: PruneArgs, console: &Console) -> Result<()> {
    let folder = args.place.cache.folder()?;
    let mut removed = Vec::new();
    let mut size = 0;
    // Entries come most recently used first, so those past the size are the least recently used.
    args.place.plugin.load()?.prune_cache(&folder, |entry| {
        let remove = match entry.state {
            CacheState::Writing => false,
            CacheState::Stale | CacheState::Broken => true,
            _ if args.all || args.older_than.is_some_and(|limit| age(entry) >= limit) => true,
            _ => {
                size += entry.size_bytes;
                args.max_size.is_some_and(|limit| size > limit)
            }
        };
        if remove {
            removed.push(entry.clone());
        }
        remove && !args.dry_run
    })?;
    let mut json = to_json(&folder, "removed", &removed);
    json["dry_run"] = args.dry_run.into();
    console.report(&json, || {
        let verb = if args.dry_run { "Would remove" } else { "Removed" };
        format!("{}{verb} {} from {}", to_table(&removed), total(&removed), folder.display())
    })
}

fn age(entry: &CacheEntry) -> Duration {
    entry.last_used.elapsed().unwrap_or_default()
}

fn format_age(age: Duration) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    match age.as_secs() {
        seconds if seconds < 2 * HOUR => format!("{} min ago", seconds / MINUTE),
        seconds if seconds < 2 * DAY => format!("{} h ago", seconds / HOUR),
        seconds => format!("{} days ago", seconds / DAY),
    }
}

fn state(entry: &CacheEntry) -> &'static str {
    match entry.state {
        CacheState::Valid => "valid",
        CacheState::Stale => "stale",
        CacheState::Broken => "broken",
        CacheState::Writing => "writing",
        _ => "newer",
    }
}

fn kind(entry: &CacheEntry) -> &'static str {
    if entry.snapshot { "snapshot" } else { "prepared" }
}

fn size(entries: &[CacheEntry]) -> u64 {
    entries.iter().map(|entry| entry.size_bytes).sum()
}

fn total(entries: &[CacheEntry]) -> String {
    match entries.len() {
        0 => "0 entries".into(),
        1 => format!("1 entry ({})", format_size(size(entries))),
        count => format!("{count} entries ({})", format_size(size(entries))),
    }
}

fn to_table(entries: &[CacheEntry]) -> String {
    let rows = entries.iter().map(|entry| {
        let used = format_age(age(entry));
        let source = entry.source.as_deref().unwrap_or(Path::new("unknown")).display();
        let runtime = entry.runtime_version.as_deref().unwrap_or("-");
        row![entry.name, kind(entry), state(entry), format_size(entry.size_bytes), used, runtime, source]
    });
    let head =
        (!entries.is_empty()).then(|| row!["entry", "kind", "state", "size", "used", "runtime", "model"]);
    table(head.into_iter().chain(rows))
}

fn to_json(folder: &Path, key: &str, entries: &[CacheEntry]) -> Value {
    let entry = |entry: &CacheEntry| {
        json!({
            "name": entry.name,
            "kind": kind(entry),
            "state": state(entry),
            "source": entry.source.as_deref().map(Path::to_string_lossy),
            "runtime_version": entry.runtime_version,
            "size_bytes": entry.size_bytes,
            "last_used": entry.last_used.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        })
    };
    let list: Value = entries.iter().map(entry).collect();
    json!({ "cache_dir": folder.to_string_lossy(), key: list, "size_bytes": size(entries) })
}
