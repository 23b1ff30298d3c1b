//! Figures in SVG. Positions are attributes, since the content security policy allows no inline style.

use chrono::{DateTime, TimeDelta, Utc};
use maud::{Markup, html};

use super::{link, text};
use crate::model::run::Run;

const TICKS: i32 = 4;

pub fn percent(share: f64) -> String {
    format!("{:.2}%", share.clamp(0.0, 1.0) * 100.0)
}

/// A stretch of time, laid from left to right.
pub struct Axis {
    from: DateTime<Utc>,
    length: TimeDelta,
}

impl Axis {
    pub fn new(from: DateTime<Utc>, to: DateTime<Utc>) -> Self {
        Self { from, length: (to - from).max(TimeDelta::milliseconds(1)) }
    }

    fn share(&self, instant: DateTime<Utc>) -> f64 {
        ((instant - self.from).as_seconds_f64() / self.length.as_seconds_f64()).clamp(0.0, 1.0)
    }

    /// A bar that can be seen however short its time.
    pub fn bar(&self, class: &str, from: DateTime<Utc>, to: DateTime<Utc>) -> Markup {
        let width = (self.share(to) - self.share(from)).max(0.004);
        let x = self.share(from).min(1.0 - width);
        html! { rect class=(class) x=(percent(x)) width=(percent(width)) y="20%" height="60%" rx="2" {} }
    }

    pub fn labels(&self) -> Markup {
        let format = match self.length.num_minutes() {
            ..30 => "%T",
            30..1500 => "%R",
            1500..14_400 => "%b %-d %R",
            _ => "%F",
        };
        html! {
            .ticks { @for tick in 0..=TICKS { span { ((self.from + self.length / TICKS * tick).format(format)) } } }
        }
    }
}

/// One column for each of `runs`, oldest first, stacked from the classes and amounts that `parts` gives.
pub fn columns(
    title: &str,
    runs: &[&Run],
    parts: impl Fn(&Run) -> Vec<(String, f64)>,
    shown: impl Fn(f64) -> String,
) -> Markup {
    let total = |run: &Run| parts(run).iter().map(|(_, amount)| amount).sum::<f64>();
    let top = runs.iter().map(|run| total(run)).fold(0.0, f64::max);
    let slot = 1.0 / runs.len().max(20) as f64;
    let column = |index: usize, run: &Run| {
        let x = percent(1.0 - (runs.len() - index) as f64 * slot + slot * 0.15);
        let stacked = parts(run).into_iter().filter(|(_, amount)| *amount > 0.0).scan(0.0, |base, (class, amount)| {
            let height = (amount / top * 0.96).max(0.015);
            *base += height;
            Some((class, 1.0 - *base, height))
        });
        html! {
            a href=(link::run(run.id)) tabindex="-1" {
                title { "Run " (run.id) ": " (shown(total(run))) ", " (text::exact(run.queued_at)) }
                rect.slot x=(x) width=(percent(slot * 0.7)) height="100%" {}
                @for (class, y, height) in stacked {
                    rect class=(class) x=(x) y=(percent(y)) width=(percent(slot * 0.7)) height=(percent(height)) {}
                }
            }
        }
    };
    html! {
        .chart {
            span.top { (shown(top)) }
            svg role="group" aria-label={ (title) ", at most " (shown(top)) } {
                @for (index, run) in runs.iter().enumerate() { (column(index, run)) }
            }
        }
    }
}

/// Classes, and what each stands for.
pub fn legend(entries: &[(&str, &str)]) -> Markup {
    html! { ul.legend { @for (class, meaning) in entries { li class=(class) { (meaning) } } } }
}
