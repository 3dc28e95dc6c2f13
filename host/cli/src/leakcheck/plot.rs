//! Draws resident memory over time as SVG: one panel for each subject, all on the same scales.

use std::fmt::{self, Write};

use ebb_host::measure::Metric;

use super::supervisor::Point;
use super::verdict::Verdict;
use crate::console::printable;

const WIDTH: f64 = 880.0;
const LEFT: f64 = 72.0;
/// The panels end here, and the figures after unload stand to the right.
const RIGHT: f64 = 690.0;
const TOP: f64 = 44.0;
const PANEL: f64 = 104.0;
/// The room above each panel, for its title.
const GAP: f64 = 38.0;
const BOTTOM: f64 = 36.0;
const MIB: f64 = (1 << 20) as f64;
/// The fills of anonymous and of file-backed memory.
const DARK: &str = "#1f6fb2";
const LIGHT: &str = "#bcd7ee";

/// A scale from 0 to `end`, with round ticks.
struct Axis {
    end: f64,
    step: f64,
}

impl Axis {
    fn new(end: f64, most_ticks: f64) -> Self {
        let end = end.max(1e-6);
        let magnitude = 10f64.powf((end / most_ticks).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * magnitude);
        Self {
            end,
            step: steps.into_iter().find(|step| end / step <= most_ticks).unwrap_or(10.0 * magnitude),
        }
    }

    /// Each tick's share of the length, and its label.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let values = (0..=(self.end / self.step) as u32).map(|i| f64::from(i) * self.step);
        values.map(move |value| (value / self.end, format!("{value:.decimals$}")))
    }
}

pub fn svg(title: &str, verdicts: &[Verdict]) -> String {
    let mut svg = String::new();
    draw(&mut svg, title, verdicts).expect("writing to a string cannot fail");
    svg
}

fn draw(svg: &mut String, title: &str, verdicts: &[Verdict]) -> fmt::Result {
    let points = || verdicts.iter().flat_map(|verdict| &verdict.record.trace);
    let time = Axis::new(points().map(|point| point.time).fold(0.0, f64::max), 10.0);
    let memory = Axis::new(points().map(total).max().unwrap_or(0) as f64 / MIB * 1.04, 4.0);
    let floor = TOP + verdicts.len() as f64 * (GAP + PANEL);
    let height = floor + BOTTOM;

    // The background is its own, so that the plot also reads on a dark page.
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#57606a">
<title>{0}</title>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="bold" fill="#1f2328">{0}</text>"##,
        escape(title, 64)
    )?;
    for (x, fill, name) in [(RIGHT + 2.0, DARK, "anonymous"), (RIGHT + 92.0, LIGHT, "file-backed")] {
        writeln!(svg, r#"<rect x="{x}" y="18" width="11" height="11" fill="{fill}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="28">{name}</text>"#, x + 15.0)?;
    }
    for (index, verdict) in verdicts.iter().enumerate() {
        panel(svg, verdict, TOP + (index + 1) as f64 * (GAP + PANEL), &time, &memory)?;
    }
    for (share, label) in time.ticks() {
        let x = LEFT + share * (RIGHT - LEFT);
        writeln!(svg, r##"<path d="M{x:.1} {floor}v4" stroke="#8c959f"/>"##)?;
        writeln!(svg, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label} s</text>"#, floor + 18.0)?;
    }
    writeln!(svg, "</svg>")
}

fn panel(svg: &mut String, verdict: &Verdict, floor: f64, time: &Axis, memory: &Axis) -> fmt::Result {
    let top = floor - PANEL;
    let heading = r##"font-size="13" font-weight="bold" fill="#1f2328""##;
    writeln!(svg, r#"<text x="{LEFT}" y="{}" {heading}>{}</text>"#, top - 8.0, escape(&verdict.title, 80))?;
    for (share, label) in memory.ticks() {
        let y = floor - share * PANEL;
        let stroke = if share == 0.0 { "#8c959f" } else { "#e4e8ec" };
        writeln!(svg, r#"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="{stroke}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="{:.1}" text-anchor="end">{label} MiB</text>"#, LEFT - 6.0, y + 4.0)?;
    }

    let x = |point: &Point| LEFT + point.time / time.end * (RIGHT - LEFT);
    let layers: [(&str, Height); 2] = [(LIGHT, total), (DARK, |point| point.anonymous)];
    for (fill, bytes) in layers {
        write!(svg, r#"<path fill="{fill}" d="M{LEFT} {floor}"#)?;
        // The lowest and the highest point of each pixel column draw the same picture as all of them.
        for column in verdict.record.trace.chunk_by(|a, b| x(a).floor() == x(b).floor()) {
            let by_height = |&index: &usize| bytes(&column[index]);
            let mut kept: Vec<_> = (0..column.len()).min_by_key(by_height).into_iter().collect();
            kept.extend((0..column.len()).max_by_key(by_height));
            kept.sort_unstable();
            kept.dedup();
            for point in kept.into_iter().map(|index| &column[index]) {
                write!(
                    svg,
                    " {:.1} {:.1}",
                    x(point),
                    floor - bytes(point) as f64 / MIB / memory.end * PANEL
                )?;
            }
        }
        writeln!(svg, r#"V{floor}z"/>"#)?;
    }

    let x = RIGHT + 18.0;
    let colour = if verdict.passed() { "#1a7f37" } else { "#c62828" };
    let headline = format!(r#"x="{x}" y="{}" font-size="22" font-weight="bold" fill="{colour}""#, top + 42.0);
    let Some(left) = verdict.left().filter(|_| verdict.record.crash.is_none()) else {
        return writeln!(svg, "<text {headline}>crashed</text>");
    };
    let amount = |metric: Metric| metric.amount(left[metric]);
    writeln!(svg, r#"<text x="{x}" y="{}">left after unload</text>"#, top + 16.0)?;
    writeln!(svg, "<text {headline}>{:+}</text>", amount(Metric::AnonymousMemory))?;
    writeln!(svg, r#"<text x="{x}" y="{}">of anonymous memory</text>"#, top + 58.0)?;
    for (y, metric) in [(top + 82.0, Metric::VirtualSize), (top + 98.0, Metric::Mappings)] {
        writeln!(svg, r#"<text x="{x}" y="{y}">{metric} {:+}</text>"#, amount(metric))?;
    }
    Ok(())
}

type Height = fn(&Point) -> i64;

fn total(point: &Point) -> i64 {
    point.anonymous + point.file
}

/// Makes any text safe inside an element, and cuts it to `most` characters.
fn escape(text: &str, most: usize) -> String {
    let mut text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    if let Some((cut, _)) = text.char_indices().nth(most) {
        text.replace_range(cut.., "…");
    }
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
