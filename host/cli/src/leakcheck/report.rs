//! The verdicts as tables for people, and as JSON.

use std::fmt::Write;

use ebb_host::measure::{Figures, Metric, Thresholds};
use serde_json::{Value, json};

use super::protocol::LeftoverReport;
use super::verdict::{Limits, Verdict, format_rate, short_name};
use crate::console::printable;
use crate::table::table;

/// How many leftovers of one kind the text lists before it only counts them.
const LISTED: usize = 12;

/// `count` of something, with the plural where it is due.
pub fn cycles(count: usize) -> String {
    format!("{count} cycle{}", if count == 1 { "" } else { "s" })
}

fn row(label: impl ToString, cell: impl Fn(Metric) -> String) -> Vec<String> {
    std::iter::once(label.to_string()).chain(Metric::ALL.iter().copied().map(cell)).collect()
}

fn change_row(label: impl ToString, change: Figures) -> Vec<String> {
    row(label, |metric| format!("{:+}", metric.amount(change[metric])))
}

fn header(label: &str) -> Vec<String> {
    row(label, |metric| short_name(metric).into())
}

pub fn text(heading: &str, inputs: &str, verdicts: &[Verdict]) -> String {
    let mut text = printable(heading) + "\n";
    if !inputs.is_empty() {
        let _ = writeln!(text, "Inputs: {}", printable(inputs));
    }
    text.extend(verdicts.iter().map(|verdict| format!("\n{}", section(verdict))));
    if verdicts.len() > 1 {
        let rows = verdicts.iter().filter_map(|verdict| Some(change_row(&verdict.title, verdict.left()?)));
        text += "\n";
        text += &table(std::iter::once(header("left at the end")).chain(rows));
    }
    text
}

fn section(verdict: &Verdict) -> String {
    let record = &verdict.record;
    let mut rows =
        vec![header("after"), row("baseline", |metric| metric.amount(record.baseline[metric]).to_string())];
    rows.extend(record.phases.iter().map(|(phase, change)| change_row(phase.name(), *change)));
    if let [_, .., last] = record.cycles[..] {
        rows.push(change_row(cycles(record.cycles.len()), last));
        rows.push(row("  one-time", |metric| {
            format!("{:+}", metric.amount(verdict.residue(metric).unwrap_or(0)))
        }));
        rows.push(row("  per cycle", |metric| format_rate(metric, verdict.growth(metric).unwrap_or(0.0))));
    }
    let mut text = format!("{}\n{}", printable(&verdict.title), table(rows));
    if !record.leftovers.is_empty() {
        text += "Left behind:\n";
        leftovers(&mut text, &record.leftovers);
    }
    let reasons = verdict.breaches.iter().map(|breach| &breach.description);
    for reason in record.crash.iter().chain(reasons) {
        let _ = writeln!(text, "FAIL: {reason}");
    }
    if verdict.passed() {
        let _ = writeln!(text, "PASS: within the limits after {}", cycles(record.cycles.len()));
        // Growth too slow to pass a limit in this many cycles is still a leak.
        let limited = |metric| Thresholds::default().limit(metric).is_some();
        for &metric in Metric::ALL.iter().filter(|&&metric| limited(metric)) {
            if let Some(rate) = verdict.growth(metric).filter(|&rate| rate > 0.0) {
                let rate = format_rate(metric, rate);
                let _ =
                    writeln!(text, "Note: {metric} was still rising, {rate} per cycle. Try more --cycles.");
            }
        }
    }
    text
}

/// Lists them kind by kind, with identical ones on one line.
fn leftovers(text: &mut String, all: &[LeftoverReport]) {
    let mut sorted: Vec<&LeftoverReport> = all.iter().collect();
    sorted.sort_by_cached_key(|leftover| all.iter().position(|first| first.kind == leftover.kind));
    for kind in sorted.chunk_by(|a, b| a.kind == b.kind) {
        let mut groups = kind.chunk_by(|a, b| a.description == b.description);
        for group in groups.by_ref().take(LISTED) {
            let times = if group.len() > 1 { format!("{} x ", group.len()) } else { String::new() };
            let _ = writeln!(text, "  {times}{}", printable(&group[0].description));
        }
        if let more @ 1.. = groups.flatten().count() {
            let _ = writeln!(text, "  and {more} more of this kind, which --json lists");
        }
    }
}

fn by_metric<T: Into<Value>>(value: impl Fn(Metric) -> T) -> Value {
    Metric::ALL.iter().map(|&metric| (metric.key(), value(metric))).collect()
}

fn figures(figures: Figures) -> Value {
    by_metric(|metric| figures[metric])
}

/// The first verdict decides; any others are there for comparison.
pub fn json(verdicts: &[Verdict], limits: &Limits) -> Value {
    let subject = |verdict: &Verdict| {
        let record = &verdict.record;
        let phases =
            record.phases.iter().map(|(phase, change)| json!({ "phase": phase, "change": figures(*change) }));
        json!({
            "subject": verdict.subject,
            "title": verdict.title,
            "passed": verdict.passed(),
            "crash": record.crash,
            "breaches": verdict.breaches,
            "cycles": record.cycles.len(),
            "seconds": record.trace.last().map(|point| point.time),
            "baseline": figures(record.baseline),
            "phases": phases.collect::<Value>(),
            "left": verdict.left().map(figures),
            "one_time": by_metric(|metric| verdict.residue(metric)),
            "per_cycle": by_metric(|metric| verdict.growth(metric)),
            "leftovers": record.leftovers,
            "after_each_cycle": by_metric(|metric| record.cycles.iter().map(|change| change[metric]).collect::<Value>()),
        })
    };
    json!({
        "passed": verdicts[0].passed(),
        "limits": by_metric(|metric| limits.total.limit(metric)),
        "growth_limits": by_metric(|metric| limits.growth.limit(metric)),
        "subjects": verdicts.iter().map(subject).collect::<Value>(),
    })
}
