//! The parts of `hf://datasets/owner/name@revision/path`, as `huggingface_hub` reads them.

use std::fmt::{self, Display};

use colfmt_common::url::percent_decode;
use colfmt_common::{Error, Result};

use crate::storage::remote::settings::is_name;

const DEFAULT_REVISION: &str = "main";

/// A dataset of the Hub at a branch, a tag or a commit.
pub(super) struct Repository {
    /// `owner/name`
    pub id: String,
    /// As the URL has it, where `%2F` stands for a slash.
    written_revision: Option<String>,
}

impl Repository {
    /// The repository and the path in it, from what follows `hf://`.
    pub fn parse(text: &str) -> Result<(Self, &str)> {
        let malformed = || {
            Error::invalid(
                "a dataset of the Hugging Face Hub is named as \
                 hf://datasets/owner/name[@revision][/path]",
            )
        };
        let rest = text.strip_prefix("datasets/").ok_or_else(malformed)?;
        let (owner, rest) = rest.split_once('/').ok_or_else(malformed)?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, path) = match rest.strip_prefix('@').map(split_revision) {
            Some((revision, path)) => (Some(revision), path),
            None => (None, rest),
        };
        if !is_name(owner) || !is_name(name) || revision == Some("") {
            return Err(malformed());
        }
        let written_revision = revision.map(str::to_owned);
        Ok((Self { id: format!("{owner}/{name}"), written_revision }, path.trim_start_matches('/')))
    }

    pub fn revision(&self) -> String {
        let revision = percent_decode(self.written_revision.as_deref().unwrap_or(DEFAULT_REVISION));
        // DuckDB's name for the Hub's own Parquet copy.
        if revision == "~parquet" { "refs/convert/parquet".to_owned() } else { revision }
    }
}

/// A revision ends at the first slash, unless it is that of a pull request or of a conversion.
fn split_revision(text: &str) -> (&str, &str) {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let slashes = match text.split('/').take(3).collect::<Vec<_>>()[..] {
        ["refs", "pr", number] if is_number(number) => 2,
        ["refs", "convert", name] if is_name(name) => 2,
        _ => 0,
    };
    text.split_at(text.match_indices('/').nth(slashes).map_or(text.len(), |(end, _)| end))
}

pub(super) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf://datasets/{}", self.id)?;
        self.written_revision.iter().try_for_each(|revision| write!(f, "@{revision}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_follows_the_name_and_only_some_have_slashes() {
        for (text, revision, path) in [
            ("", "main", ""),
            ("/", "main", ""),
            ("/a@b/c%20", "main", "a@b/c%20"),
            ("@v1.0", "v1.0", ""),
            ("@fix%2Ftypo/a/b", "fix/typo", "a/b"),
            ("@refs/pr/12/a", "refs/pr/12", "a"),
            ("@refs/convert/parquet", "refs/convert/parquet", ""),
            ("@~parquet/a", "refs/convert/parquet", "a"),
            ("@refs/pr/a", "refs", "pr/a"),
        ] {
            let text = format!("datasets/me/set.v2{text}");
            let (repository, found) = Repository::parse(&text).unwrap();
            assert_eq!((&*repository.id, &*repository.revision()), ("me/set.v2", revision));
            assert_eq!(found, path);
        }
        for wrong in ["me/set/a", "datasets/set", "datasets/set@v1/a", "datasets/me/set@/a"] {
            assert!(Repository::parse(wrong).is_err(), "{wrong}");
        }
    }
}
