//! Tells a one-time residue from growth per cycle, and holds both against the user's limits.

use ebb_cli::units::parse_size;
use ebb_host::measure::{Figures, Metric, Thresholds};
use serde::Serialize;

use super::protocol::Subject;
use super::supervisor::Record;

/// One `METRIC=AMOUNT` of the command line.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    metric: Metric,
    /// `None` lifts the limit.
    amount: Option<u64>,
}

/// A metric's name on the command line.
pub fn short_name(metric: Metric) -> &'static str {
    metric.key().trim_end_matches("_bytes")
}

impl Limit {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, amount) = text.split_once('=').ok_or("expected METRIC=AMOUNT, such as heap=64KiB")?;
        let metric = Metric::ALL.iter().find(|&&metric| [short_name(metric), metric.key()].contains(&name));
        let &metric = metric.ok_or_else(|| {
            let names: Vec<_> = Metric::ALL.iter().copied().map(short_name).collect();
            format!("there is no metric '{name}'; choose from {}", names.join(", "))
        })?;
        let amount = match amount {
            "none" => None,
            _ if metric.is_bytes() => Some(parse_size(amount)?),
            _ => Some(amount.parse().map_err(|_| format!("expected a whole number of {metric}, or none"))?),
        };
        Ok(Self { metric, amount })
    }

    pub fn apply(limits: &[Self], to: Thresholds) -> Thresholds {
        limits.iter().fold(to, |to, &Self { metric, amount }| match amount {
            Some(amount) => to.with(metric, amount),
            None => to.without(metric),
        })
    }
}

/// What may be left after any cycle, and what may be added by each.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub total: Thresholds,
    pub growth: Thresholds,
}

/// A limit that was passed, as the JSON report gives it.
#[derive(Debug, Serialize)]
pub struct Breach {
    pub metric: &'static str,
    pub per_cycle: bool,
    pub value: f64,
    pub limit: u64,
    pub description: String,
}

/// One subject's measurements, judged.
pub struct Verdict {
    pub subject: Subject,
    pub title: String,
    pub record: Record,
    pub breaches: Vec<Breach>,
}

impl Verdict {
    pub fn new(subject: Subject, title: String, record: Record, limits: &Limits) -> Self {
        let mut verdict = Self { subject, title, record, breaches: Vec::new() };
        let mut worst = Figures::default();
        for (metric, value) in verdict.record.cycles.iter().flat_map(Figures::iter) {
            worst[metric] = worst[metric].max(value);
        }
        verdict.breaches.extend(limits.total.excesses(&worst).map(|excess| Breach {
            metric: excess.metric.key(),
            per_cycle: false,
            value: excess.change as f64,
            limit: excess.limit,
            description: excess.to_string(),
        }));
        for &metric in Metric::ALL {
            if let Some((value, limit)) = verdict.growth(metric).zip(limits.growth.limit(metric))
                && value > limit as f64
            {
                let rate = format_rate(metric, value);
                let most = metric.amount(limit as i64);
                let description = format!("{metric} {rate} per cycle (limit {most:+})");
                verdict.breaches.push(Breach {
                    metric: metric.key(),
                    per_cycle: true,
                    value,
                    limit,
                    description,
                });
            }
        }
        verdict
    }

    pub fn passed(&self) -> bool {
        self.breaches.is_empty() && self.record.crash.is_none()
    }

    /// The change after the last cycle that ended.
    pub fn left(&self) -> Option<Figures> {
        self.record.cycles.last().copied()
    }

    /// The steady rise per cycle. One cycle cannot tell.
    pub fn growth(&self, metric: Metric) -> Option<f64> {
        steady_growth(&self.record.cycles.iter().map(|change| change[metric]).collect::<Vec<_>>())
    }

    /// What is left that steady growth does not explain.
    pub fn residue(&self, metric: Metric) -> Option<i64> {
        let grown = self.growth(metric)? * self.record.cycles.len() as f64;
        let left = self.left()?[metric];
        Some((left - grown.round() as i64).max(left.min(0)))
    }
}

/// A rise per cycle, which for things may be a fraction.
pub fn format_rate(metric: Metric, rate: f64) -> String {
    if rate.fract() == 0.0 || (metric.is_bytes() && rate >= 1.0) {
        format!("{:+}", metric.amount(rate.round() as i64))
    } else {
        format!("{rate:+.2}{}", if metric.is_bytes() { " B" } else { "" })
    }
}

/// The slope over the second half of the cycles, since caches fill during the first. It counts only if both
/// the third and the fourth quarter rise, so that a single late step is not taken for a leak.
fn steady_growth(series: &[i64]) -> Option<f64> {
    let last = series.len().checked_sub(1).filter(|&last| last > 0)?;
    let half = last / 2;
    let middle = half.midpoint(last);
    let rises = series[middle] < series[last] && (middle == half || series[half] < series[middle]);
    Some(if rises { (series[last] - series[half]) as f64 / (last - half) as f64 } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn split(series: impl Iterator<Item = i64>) -> (Option<i64>, Option<f64>) {
        let change = |value| {
            let mut change = Figures::default();
            change[Metric::LibcHeap] = value;
            change
        };
        let record = Record { cycles: series.map(change).collect(), ..Record::default() };
        let verdict =
            Verdict { subject: Subject::Library, title: String::new(), record, breaches: Vec::new() };
        (verdict.residue(Metric::LibcHeap), verdict.growth(Metric::LibcHeap))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_line_is_split_into_its_offset_and_slope(
            once in 0..1i64 << 30,
            each in 0..1i64 << 20,
            cycles in 2..200i64,
        ) {
            let series = (1..=cycles).map(|cycle| once + each * cycle);
            prop_assert_eq!(split(series), (Some(once), Some(each as f64)));
        }
    }

    #[test]
    fn one_cycle_shows_neither() {
        assert_eq!(split([5].into_iter()), (None, None));
    }

    #[test]
    fn a_single_step_is_residue_wherever_it_falls() {
        for step in 1..=20 {
            let series = (1..=20).map(|cycle| if cycle < step { 0 } else { 4096 });
            assert_eq!(split(series), (Some(4096), Some(0.0)), "a step in cycle {step}");
        }
    }

    #[test]
    fn limits_are_read_or_refused() {
        let limits = ["heap=1KiB", "threads=2", "virtual_bytes=none"].map(|text| Limit::parse(text).unwrap());
        let expected = Thresholds::default()
            .with(Metric::LibcHeap, 1024)
            .with(Metric::Threads, 2)
            .without(Metric::VirtualSize);
        assert_eq!(Limit::apply(&limits, Thresholds::default()), expected);
        for text in ["heap", "rss=1", "threads=1KiB", "keys=-1", "heap="] {
            assert!(Limit::parse(text).is_err(), "{text}");
        }
    }
}
