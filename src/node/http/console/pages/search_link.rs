//! Links to the search, over some hours.

use crate::events::period::{end_of, start_of};
use crate::model::Hours;
use crate::node::http::console::link::Link;

/// `link` with a period that reads well in the form.
pub fn over(link: Link, hours: Hours) -> Link {
    let (first, last) = (hours.first.day(), hours.last.day());
    match hours == Hours::of_days(first, last) {
        true => link.with("since", first).with("until", last),
        false => (link.with("since", start_of(hours.first))).with("until", end_of(hours.last)),
    }
}
