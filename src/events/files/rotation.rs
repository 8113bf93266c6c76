//! Works out which file holds the text of each place, after any renames, copies and compression.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::Input;
use super::log_file::{FileId, LogFile};
use super::place::Place;

/// How often a folder that keeps changing is listed before it is taken as it is.
const MAX_LISTINGS: usize = 10;

/// As in `app.log.1`, `app.log-20150622` and `app.log.2.gz`.
static ROTATED_ENDING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([._-][0-9][0-9T._-]*)?(\.gz|\.zst)?$").expect("it is valid"));

/// One named file and its rotated forms.
pub struct Rotation<'a> {
    pub input: &'a Input,
    pub full_path: &'a str,
    /// The files that are being read, with their places.
    pub open: &'a [(FileId, Place)],
}

#[derive(Default)]
pub struct Found {
    /// What to read, oldest first.
    pub files: Vec<(LogFile, Place)>,
    /// The places whose text is nowhere, and whether the latest is among them.
    pub lost: Vec<Place>,
    pub has_lost_latest: bool,
}

impl Rotation<'_> {
    /// `current` is the file that has the name now. The places in the answer leave `closed`.
    pub fn find(&self, current: Option<LogFile>, closed: &mut Vec<Place>) -> Found {
        let open = self.open.iter().map(|(_, place)| place);
        let known: Vec<Place> = (closed.iter().chain(open))
            .filter(|place| self.is_related(place))
            .cloned()
            .collect();
        let mut places = self.take_candidates(closed, current.as_ref());
        let mut files = Vec::from_iter(current.clone());
        let mut homes = claim(&mut places, &mut files, has_same_inode);
        let own = known.iter().filter(|place| self.is_own(place));
        let latest = own.max_by_key(|place| place.stamp.modified);
        let is_latest = |place: &Place| latest.is_some_and(|latest| latest.source == place.source);
        let has_rotated = latest.is_some() && !homes.iter().any(|(_, place)| is_latest(place));
        if has_rotated || !places.is_empty() {
            // They go first, so that a new file with the same text as its forerunner counts as new.
            files.splice(..0, self.siblings(&places, current.as_ref()));
            homes.extend(claim(&mut places, &mut files, has_same_inode));
            homes.extend(claim(&mut places, &mut files, |_, _| true));
        }

        let is_current = |file: &LogFile| current.as_ref().is_some_and(|it| it.id == file.id);
        let mut found = Found::default();
        for (file, place) in homes {
            match self.is_own(&place) || is_current(&file) {
                true => found.files.push((file, place)),
                false => closed.push(place),
            }
        }
        for file in files {
            let is_taken = |(other, _): &(LogFile, Place)| other.head == file.head;
            let is_missed = |latest| self.has_come_after(&file, latest, &known);
            let is_new = match is_current(&file) {
                true => !self.is_packed_copy(&file),
                false => {
                    has_rotated
                        && latest.is_some_and(is_missed)
                        && !found.files.iter().any(is_taken)
                }
            };
            if is_new && !file.head.is_empty() {
                let place = file.new_place(self.full_path);
                found.files.push((file, place));
            }
        }
        (found.files).sort_by_key(|(file, _)| (is_current(file), file.stamp.modified));
        // While the name is absent, so may be the whole disk.
        found
            .lost
            .extend(places.extract_if(.., |place| current.is_some() && self.is_own(place)));
        found.has_lost_latest = found.lost.iter().any(is_latest);
        closed.append(&mut places);
        found
    }

    /// Takes out the places that the file or its rotated forms may hold, the latest first.
    fn take_candidates(&self, closed: &mut Vec<Place>, current: Option<&LogFile>) -> Vec<Place> {
        let places = closed.extract_if(.., |place| {
            // `app.log.1` may be named too, and hold what was read as `app.log`.
            let may_have_come = |file: &LogFile| {
                (self.is_related(place) || self.is_beside(place) && has_same_inode(file, place))
                    && place.fingerprint.has_head(&file.head)
            };
            self.is_own(place) || current.is_some_and(may_have_come)
        });
        let mut places: Vec<Place> = places.collect();
        places.sort_by_key(|place| std::cmp::Reverse(place.stamp.modified));
        places
    }

    /// Whether it is a whole generation of the log that came and went while nobody was reading.
    fn has_come_after(&self, file: &LogFile, latest: &Place, known: &[Place]) -> bool {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        Path::new(self.full_path).ends_with(base_name(&name))
            && file.stamp.modified > latest.stamp.modified
            && !(known.iter()).any(|place| place.fingerprint.has_head(&file.head))
    }

    fn is_own(&self, place: &Place) -> bool {
        place.path == self.full_path
    }

    fn is_related(&self, place: &Place) -> bool {
        self.is_beside(place) && base_name(&place.path) == base_name(self.full_path)
    }

    fn is_beside(&self, place: &Place) -> bool {
        Path::new(&place.path).parent() == Path::new(self.full_path).parent()
    }

    /// Whether it is what a file that is still open has been compressed to.
    fn is_packed_copy(&self, file: &LogFile) -> bool {
        let mut others = self.open.iter().filter(|(_, place)| !self.is_own(place));
        !file.is_plain && others.any(|(_, place)| self.is_related(place) && file.holds(place))
    }

    /// The closed files in its folder that start with its name or have a place's inode, oldest first.
    fn siblings(&self, places: &[Place], current: Option<&LogFile>) -> Vec<LogFile> {
        let path = &self.input.path;
        let is_link = path.is_symlink();
        let real = (is_link.then(|| path.canonicalize().ok()).flatten()).unwrap_or(path.clone());
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let folder = real.parent().unwrap_or(&real);
        let list = || -> Vec<(OsString, u64)> {
            let entries = fs::read_dir(folder.join("."))
                .into_iter()
                .flatten()
                .flatten();
            (entries.map(|entry| (entry.file_name(), entry.ino())))
                .filter(|(other, inode)| {
                    other.to_string_lossy().starts_with(base_name(&name))
                        || places.iter().any(|place| place.stamp.inode == *inode)
                })
                .collect()
        };
        let open = |(name, _): &(OsString, u64)| {
            LogFile::open(&folder.join(name), self.input.encoding).ok()
        };
        let (mut listed, mut files) = (list(), Vec::new());
        // A rotation that is under way moves files from under their names.
        for _ in 0..MAX_LISTINGS {
            files = listed.iter().filter_map(open).collect();
            if std::mem::replace(&mut listed, list()) == listed {
                break;
            }
        }
        let open_ids = self.open.iter().map(|(id, _)| *id);
        let taken: Vec<FileId> = open_ids.chain(current.map(|file| file.id)).collect();
        files.retain(|file| !taken.contains(&file.id));
        files.sort_by_key(|file| (file.stamp.modified, !file.is_plain));
        files
    }
}

fn base_name(name: &str) -> &str {
    &name[..ROTATED_ENDING
        .find(name)
        .map_or(name.len(), |ending| ending.start())]
}

fn has_same_inode(file: &LogFile, place: &Place) -> bool {
    file.stamp.inode == place.stamp.inode
}

/// Takes out each place together with the first file that holds its text.
fn claim(
    places: &mut Vec<Place>,
    files: &mut Vec<LogFile>,
    may_match: fn(&LogFile, &Place) -> bool,
) -> Vec<(LogFile, Place)> {
    let mut homes = Vec::new();
    for place in std::mem::take(places) {
        match (files.iter()).position(|file| may_match(file, &place) && file.holds(&place)) {
            Some(index) => homes.push((files.remove(index), place)),
            None => places.push(place),
        }
    }
    homes
}
