//! Turns a count of troubles into a beginning and an end, so that the log gets two lines.

use std::time::{Duration, Instant};

/// An episode usually lasts until there has been no trouble for this long.
const CALM: Duration = Duration::from_secs(10);

pub struct Episode {
    calm: Duration,
    count: u64,
    last_trouble: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    Began,
    Ended,
}

impl Default for Episode {
    fn default() -> Episode {
        Episode::ending_after(CALM)
    }
}

impl Episode {
    pub fn ending_after(calm: Duration) -> Episode {
        Episode {
            calm,
            count: 0,
            last_trouble: None,
        }
    }

    /// `count` is the number of troubles so far.
    pub fn observe(&mut self, count: u64, now: Instant) -> Option<Turn> {
        if std::mem::replace(&mut self.count, count) < count {
            let is_first = self.last_trouble.replace(now).is_none();
            return is_first.then_some(Turn::Began);
        }
        let over = self.last_trouble.take_if(|last| now - *last > self.calm);
        over.map(|_| Turn::Ended)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn troubles_close_together_are_one_episode() {
        let (mut episode, start) = (Episode::default(), Instant::now());
        for (second, count, turn) in [
            (0, 0, None),
            (1, 5, Some(Turn::Began)),
            (9, 6, None),
            (19, 6, None),
            (20, 6, Some(Turn::Ended)),
            (40, 6, None),
            (41, 7, Some(Turn::Began)),
        ] {
            let now = start + Duration::from_secs(second);
            assert_eq!(episode.observe(count, now), turn, "at {second} s");
        }
    }
}
