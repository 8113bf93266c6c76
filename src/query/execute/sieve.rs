//! Passing over documents whose bytes show that they fail a condition, before they are parsed.
//!
//! Any document with a `\u` passes, since that can spell anything. Whatever passes is still tested
//! as any other document is.

use memchr::memmem::{self, Finder};

use super::needles::{ChangeCase, needles};
use crate::query::plan::Expr;

const MOST_SCREENS: usize = 4;
/// A screen is judged each time that it has been tried this often. Unless it has stopped one
/// document in four, it is not tried on the next [`REST`].
const TRIAL: u32 = 256;
const REST: u32 = 16 * TRIAL;

pub struct Sieve(Vec<Screen>);

/// Stops a document that has none of its needles.
struct Screen {
    needles: Vec<(Finder<'static>, Option<ChangeCase>)>,
    tried: u32,
    stopped: u32,
    rests_for: u32,
}

impl Sieve {
    /// For the document variable `document`, where all `conditions` must hold.
    pub fn new(conditions: &[Expr], document: usize) -> Sieve {
        // Passing over a document must not hide the error that an earlier condition has for it.
        let harmless = conditions.iter().take_while(|it| it.cannot_fail());
        let screens = harmless
            .filter_map(|it| needles(it, document))
            .map(|needles| Screen {
                needles: (needles
                    .iter()
                    .map(|it| (Finder::new(&it.text).into_owned(), it.case)))
                .collect(),
                tried: 0,
                stopped: 0,
                rests_for: 0,
            });
        Sieve(screens.take(MOST_SCREENS).collect())
    }

    #[inline]
    pub fn may_pass(&mut self, document: &[u8]) -> bool {
        self.0.iter_mut().all(|screen| screen.may_pass(document))
    }
}

impl Screen {
    #[inline]
    fn may_pass(&mut self, document: &[u8]) -> bool {
        if self.rests_for > 0 {
            self.rests_for -= 1;
            return true;
        }
        let has = |(finder, case): &(Finder, Option<ChangeCase>)| match case {
            None => finder.find(document),
            Some(change) => finder.find(change(&String::from_utf8_lossy(document)).as_bytes()),
        };
        let passes = self.needles.iter().find_map(has).is_some()
            || memchr::memchr(b'\\', document)
                .is_some_and(|first| memmem::find(&document[first..], b"\\u").is_some());
        self.tried += 1;
        self.stopped += u32::from(!passes);
        if self.tried == TRIAL {
            self.rests_for = if self.stopped < TRIAL / 4 { REST } else { 0 };
            (self.tried, self.stopped) = (0, 0);
        }
        passes
    }
}
