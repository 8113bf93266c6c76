//! A bar chart whose bars may be links.

use maud::{Markup, html};

use super::widgets::compact_among;
use crate::node::http::console::link::Link;

/// More bars than this leave no room for a figure above each.
const MAX_FIGURES: usize = 32;

pub struct Bar {
    pub value: f64,
    pub link: Option<Link>,
    pub title: String,
    pub label: Option<String>,
    /// A narrow screen leaves out its label.
    pub is_minor: bool,
    pub is_chosen: bool,
    /// Its value may be too low.
    pub is_unfinished: bool,
}

/// Its lengths are percentages, so it fills any width without stretching its text. If the bars
/// `are_repeated` by other links, the keyboard passes them by.
pub fn chart(description: &str, bars: &[Bar], are_repeated: bool) -> Markup {
    let values = || bars.iter().map(|bar| bar.value);
    let (lowest, highest) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
    // Halving keeps the difference of any two finite numbers finite.
    let length = |value: f64| match value {
        0.0 => 0.0,
        _ => (0.72 * (value.abs() / 2.0 / (highest / 2.0 - lowest / 2.0))).clamp(0.015, 0.72),
    };
    let zero = 0.85 - length(lowest);
    let percent = |share: f64| format!("{:.3}%", share * 100.0);
    let width = 1.0 / bars.len() as f64;
    // A few bars keep a moderate width, each in the middle of its share.
    let drawn = (0.8 * width).min(0.08);
    let is_roomy = bars.len() <= MAX_FIGURES;
    html! {
        svg.chart role=(if are_repeated { "img" } else { "group" }) aria-label=(description) {
            @for (index, bar) in bars.iter().enumerate() {
                @let top = zero - length(bar.value.max(0.0));
                @let middle = (index as f64 + 0.5) * width;
                a.chosen[bar.is_chosen].unfinished[bar.is_unfinished] tabindex=[are_repeated.then_some(-1)] href=[&bar.link] {
                    title { (bar.title) }
                    rect.column x=(percent(middle - width / 2.0)) width=(percent(width)) height="85%" {}
                    rect.count x=(percent(middle - drawn / 2.0)) y=(percent(top)) width=(percent(drawn)) height=(percent(length(bar.value))) rx=(if is_roomy { 3 } else { 1 }) {}
                    @if bar.value != 0.0 && is_roomy { text.figure x=(percent(middle)) y=(percent(top - 0.04)) { (figure(bar.value, bars.len())) } }
                    @if let Some(label) = &bar.label { text.minor[bar.is_minor] x=(percent(middle)) y="98%" { (label) } }
                }
            }
            line x1="0" x2="100%" y1=(percent(zero)) y2=(percent(zero)) {}
        }
    }
}

/// About as short as a count is made. A fraction keeps three digits.
fn figure(value: f64, columns: usize) -> String {
    let (sign, size) = (if value < 0.0 { "-" } else { "" }, value.abs());
    match size {
        _ if !(0.001..1e18).contains(&size) => format!("{value:.1e}"),
        _ if size >= 100.0 || size.fract() == 0.0 => {
            format!("{sign}{}", compact_among(size.round() as u64, columns))
        }
        _ => {
            let rounded = format!("{value:.*}", (2.0 - size.log10().floor()) as usize);
            rounded
                .trim_end_matches('0')
                .trim_end_matches('.')
                .to_owned()
        }
    }
}
