//! Which metadata file a table's folder stands for, and where the files that it names are.

use std::collections::BTreeMap;

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::Session;
use colfmt_io::storage::{Entry, Location};

use super::metadata::Snapshot;
use crate::data_file::resolve_path;
use crate::format::{iceberg_metadata_stem, is_of_iceberg};

const METADATA: &str = "metadata";
const HINT: &str = "version-hint.text";

/// The metadata file that the version hint in `root` leads to, if that is a table.
pub(super) fn current_metadata(root: &Location) -> Result<Option<Location>> {
    let folder = root.join(METADATA);
    if folder.as_path().is_some_and(|path| !path.is_dir()) {
        return Ok(None);
    }
    let files = folder.list()?;
    let stems = files.iter().filter_map(|file| Some((iceberg_metadata_stem(&file.name)?, file)));
    let stems: BTreeMap<&str, &Entry> = stems.collect();
    if !files.iter().any(|file| is_of_iceberg(&file.name)) {
        return Ok(None);
    }
    let advice = || {
        let newest = newest(&files).map_or_else(String::new, |file| file.location.to_string());
        format!("open it through its catalog, or name a metadata file; the newest is {newest}")
    };
    let Some(hint) = files.iter().find(|file| file.name == HINT) else {
        return Err(Error::invalid(format_args!(
            "this is an Iceberg table without a version hint, so only its catalog knows which \
             metadata file was committed; {}",
            advice()
        ))
        .with_file(root));
    };
    let text = hint.location.read()?;
    let text = String::from_utf8_lossy(&text);
    let text = text.trim_start_matches('\u{feff}').trim();
    let stem = iceberg_metadata_stem(text).unwrap_or(text);
    let mut found = stems.get(stem).or_else(|| stems.get(format!("v{stem}").as_str()));
    // A commit creates the next number's file, and only then tries to update the hint.
    for number in text.parse::<u64>().map_or(0..0, |number| number..u64::MAX) {
        let Some(file) = stems.get(format!("v{number}").as_str()) else { break };
        found = Some(file);
    }
    found.map(|file| Some(file.location.clone())).ok_or_else(|| {
        let text: String = text.chars().take(80).collect();
        let cause = format!("the Iceberg table has no metadata file for the hint {text:?}");
        Error::new(ErrorKind::NotFound, format_args!("{cause}; {}", advice())).with_file(root)
    })
}

/// The number that a metadata file's name starts with.
fn number(name: &str) -> Option<u64> {
    iceberg_metadata_stem(name)?.trim_start_matches('v').split('-').next()?.parse().ok()
}

fn newest(files: &[Entry]) -> Option<&Entry> {
    let metadata = files.iter().filter(|file| iceberg_metadata_stem(&file.name).is_some());
    metadata.max_by_key(|file| (number(&file.name), file.modified))
}

/// Refuses a metadata `file` that has a later one beside it, which may or may not be committed.
#[cfg(feature = "lance")]
pub(crate) fn check_is_newest(file: &Location, session: &Session) -> Result<()> {
    let path = file.absolute()?;
    let name = path.file_name().and_then(|name| name.to_str());
    let Some((folder, own)) = path.parent().zip(name.and_then(number)) else { return Ok(()) };
    let files = session.locate(folder)?.list()?;
    let Some(later) = newest(&files).filter(|it| number(&it.name) > Some(own)) else {
        return Ok(());
    };
    let cause = format_args!(
        "the Iceberg table has later metadata files, and only its catalog knows which was committed; \
         pass the catalog's table or its current metadata file as the source; the newest is {}",
        later.location
    );
    Err(Error::invalid(cause).with_file(file))
}

/// Turns recorded paths into locations.
///
/// Iceberg records absolute paths, so those of a copy lead back to the original. If a snapshot's
/// manifest list lies beside the metadata file, the table is here, whatever was recorded.
pub(super) struct Places<'a> {
    /// The table's folder, as far as the place of its metadata file tells.
    root: Location,
    /// The recorded folder that `root` stands for, in its [`plain`] form.
    recorded: Option<String>,
    session: &'a Session,
}

impl<'a> Places<'a> {
    pub fn new(
        metadata_file: &Location,
        snapshot: &Snapshot,
        session: &'a Session,
    ) -> Result<Self> {
        let file = metadata_file.absolute()?;
        let mut root = file.parent().unwrap_or(&file);
        let first = snapshot.manifest_list.iter().chain(snapshot.manifests.iter().flatten()).next();
        let first = first.map(|path| plain(path)).unwrap_or_default();
        let (mut recorded, name) = first.rsplit_once('/').unwrap_or(("", &first));
        let is_here = session.locate(root)?.join(name).is_file()?;
        if let (true, Some(above)) = (root.ends_with(METADATA), root.parent())
            && let Some(recorded_above) = recorded.strip_suffix("/metadata")
        {
            root = above;
            recorded = recorded_above;
        }
        let recorded = is_here.then(|| format!("{recorded}/"));
        Ok(Self { root: session.locate(root)?, recorded, session })
    }

    pub fn resolve(&self, path: &str) -> Result<Location> {
        let plain = plain(path);
        let is_relative = |path: &str| !path.starts_with('/') && !path.contains(":/");
        let path = match &self.recorded {
            Some(root) if let Some(inside) = plain.strip_prefix(root) => {
                inside.trim_start_matches('/').to_owned()
            }
            // Both start at the writer's working directory.
            Some(root) if is_relative(root) && is_relative(&plain) => {
                "../".repeat(root.matches('/').count()) + &plain
            }
            _ => path.to_owned(),
        };
        resolve_path(&self.root, &path, self.session)
    }
}

/// One spelling for the paths that writers spell in several ways.
fn plain(path: &str) -> String {
    match path.split_once(':') {
        Some(("file", rest)) => rest.strip_prefix("//").unwrap_or(rest).to_owned(),
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}"),
        _ => path.trim_start_matches("./").to_owned(),
    }
}
