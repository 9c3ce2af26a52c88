//! The places that a table's metadata may name.
//!
//! Whoever can write to a table chooses its paths. That must not give them the reader's own files,
//! nor the reader's keys.

use std::path::Path;

use colfmt_common::url::{split_url, without_secrets};
use colfmt_common::{Error, Result};
use colfmt_io::Session;
use colfmt_io::storage::Location;

/// The file that the table at `root` names by `path`, which has no `%XX` escapes.
///
/// A relative path starts at `root`, and may have `..` in it. A table on disk may name any other
/// place. A table in a store may name only places that its own service holds. Azure's accounts are
/// hosts of their own, so there it must be the table's account or the one that is configured.
pub fn resolve_path(root: &Location, path: &str, session: &Session) -> Result<Location> {
    let refusal = |reason: &str| {
        let cause = format_args!("it names {:?}, but {reason}", without_secrets(path));
        Err(Error::invalid(cause).with_file(root))
    };
    if let Some(local) = local_path(path) {
        return match root.is_remote() {
            true => refusal("a table in a store may not name a local file"),
            false => Ok(session.local(local)),
        };
    }
    let Some((scheme, rest)) = split_url(Path::new(path)) else {
        if !root.is_remote() || !path.split('/').any(|part| matches!(part, "." | "..")) {
            return Ok(root.join(path));
        }
        return match without_dots(&root.absolute()?.to_string_lossy(), path) {
            Some(url) => session.locate(url),
            None => refusal("that lies outside its bucket"),
        };
    };
    let named = Store::new(scheme, rest);
    let root_url = root.absolute()?;
    let own = split_url(&root_url).map(|(scheme, rest)| Store::new(scheme, rest));
    if own.as_ref().is_some_and(|own| !own.may_name(&named)) {
        return refusal("a table in a store may name only files of the same service");
    }
    if let Some(account) = named.account()
        && own.as_ref().and_then(Store::account) != Some(account)
        && configured_account(session).as_deref() != Some(account)
    {
        return refusal("the keys are not for that account; to use them, set `account_name` to it");
    }
    session.locate(format!("{}://{rest}", if scheme == "s3n" { "s3" } else { scheme }))
}

/// The path of `/a`, `file:/a`, `file:///a` or `file://localhost/a`.
fn local_path(path: &str) -> Option<&str> {
    let is_url = path.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("file:/"));
    if !is_url {
        return path.starts_with('/').then_some(path);
    }
    let rest = &path["file:".len()..];
    let on_this_host = rest.strip_prefix("//localhost").filter(|path| path.starts_with('/'));
    // PyIceberg takes `file://a/b` for a relative path.
    Some(on_this_host.or(rest.strip_prefix("//")).unwrap_or(rest))
}

/// `relative` after the URL `root`, unless it climbs out of the bucket.
fn without_dots(root: &str, relative: &str) -> Option<String> {
    /// `s3:`, nothing, and the bucket.
    const BUCKET_PARTS: usize = 3;
    let mut parts: Vec<&str> = root.trim_end_matches('/').split('/').collect();
    for part in relative.split('/') {
        match part {
            "." => {}
            ".." if parts.len() <= BUCKET_PARTS => return None,
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

struct Store<'a> {
    service: &'a str,
    /// A bucket, or a host.
    authority: &'a str,
}

impl<'a> Store<'a> {
    fn new(scheme: &'a str, rest: &'a str) -> Self {
        let service = match scheme {
            "s3a" | "s3n" => "s3",
            "abfs" | "abfss" => "az",
            other => other,
        };
        Self { service, authority: rest.split('/').next().unwrap_or_default() }
    }

    fn may_name(&self, other: &Self) -> bool {
        self.service == other.service
            && (!self.service.starts_with("http") || self.authority == other.authority)
    }

    /// The account of Azure's `container@account.dfs.core.windows.net`.
    fn account(&self) -> Option<&'a str> {
        let (_, host) = self.authority.split_once('@').filter(|_| self.service == "az")?;
        host.split('.').next()
    }
}

fn configured_account(session: &Session) -> Option<String> {
    const NAME: &str = "azure_storage_account_name";
    let options = session.storage_settings();
    let given = options.get(NAME).or_else(|| options.get("account_name")).cloned();
    given.or_else(|| std::env::var(NAME.to_uppercase()).ok())
}
