//! Which files under a folder belong to a dataset: all that are not hidden, or those of a glob.
//!
//! `glob` matches each name. Whole paths are matched here, because neither it nor `globset` can say
//! whether a folder may lead to a match, or pass over names that start with `_`.

use colfmt_common::{Error, Result};

/// What a path must start with, part by part. With no parts, it takes a whole folder.
#[derive(Default)]
pub struct Pattern(Vec<Segment>);

enum Segment {
    /// `**`
    AnyFolders,
    Name(glob::Pattern),
}

impl Pattern {
    /// Splits a glob into the folder before its first wildcard, and the rest.
    pub fn split(glob: &str) -> Option<(&str, &str)> {
        let wildcard = glob.find(['*', '?', '['])?;
        Some(glob.split_at(glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1)))
    }

    /// Compiles the glob.
    pub fn new(text: &str) -> Result<Self> {
        let part = |text| match text {
            "**" => Ok(Segment::AnyFolders),
            _ => glob::Pattern::new(text).map(Segment::Name),
        };
        let parts: Result<_, _> =
            text.split('/').filter(|text| !text.is_empty()).map(part).collect();
        parts
            .map(Self)
            .map_err(|error| Error::invalid(format_args!("not a valid glob: {}", error.msg)))
    }

    /// Whether `path` or something in it may match.
    pub fn leads_to_match(&self, path: &str) -> bool {
        if self.0.is_empty() { self.matches(path) } else { self.states_after(path).contains(&true) }
    }

    /// Whether the file at `path` matches, or lies in a folder that does.
    pub fn matches(&self, path: &str) -> bool {
        if self.0.is_empty() {
            return !path.split('/').any(is_hidden);
        }
        self.states_after(path).last() == Some(&true)
    }

    /// For each number of parts, whether `path` can have used up just so many.
    fn states_after(&self, path: &str) -> Vec<bool> {
        let mut states = vec![false; self.0.len() + 1];
        self.enter(&mut states, 0);
        for name in path.split('/') {
            let before = std::mem::replace(&mut states, vec![false; self.0.len() + 1]);
            for state in (0..before.len()).filter(|&state| before[state]) {
                match self.0.get(state) {
                    Some(Segment::Name(part)) => {
                        let asks_for_hidden = part.as_str().starts_with(['_', '.']);
                        if part.matches(name) && (asks_for_hidden || !is_hidden(name)) {
                            self.enter(&mut states, state + 1);
                        }
                    }
                    _ if is_hidden(name) => {}
                    Some(Segment::AnyFolders) | None => self.enter(&mut states, state),
                }
            }
        }
        states
    }

    fn enter(&self, states: &mut [bool], state: usize) {
        let skippable =
            self.0[state..].iter().take_while(|part| matches!(part, Segment::AnyFolders));
        states[state..=state + skippable.count()].fill(true);
    }
}

/// Spark writes a partition key such as `_id` as it is, and Hadoop marks folders on S3 with files.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_by_folder_and_pass_over_hidden_names() {
        let paths = [
            "a.pq",
            "b.csv",
            "x/a.pq",
            "x/y/b.pq",
            "x/_SUCCESS",
            "_tmp/a.pq",
            "_k=1/.a.pq",
            "_k=1/c.pq",
        ];
        let cases: [(_, &[&str]); 7] = [
            ("", &["a.pq", "b.csv", "x/a.pq", "x/y/b.pq", "_k=1/c.pq"]),
            ("*.pq", &["a.pq"]),
            ("*/[ab].p?", &["x/a.pq"]),
            ("**/*.pq", &["a.pq", "x/a.pq", "x/y/b.pq", "_k=1/c.pq"]),
            ("?/**/b*", &["x/y/b.pq"]),
            ("x*", &["x/a.pq", "x/y/b.pq"]),
            ("_t*/*", &["_tmp/a.pq"]),
        ];
        for (glob, expected) in cases {
            let pattern = Pattern::new(glob).unwrap();
            let found: Vec<_> = paths.into_iter().filter(|path| pattern.matches(path)).collect();
            assert_eq!(found, expected, "{glob}");
        }
        let pattern = Pattern::new("x*/y/*.pq").unwrap();
        assert!(pattern.leads_to_match("x1/y") && !pattern.leads_to_match("x1/z"));
        assert_eq!(Pattern::split("s3://b/k=1/p*/a"), Some(("s3://b/k=1/", "p*/a")));
    }
}
