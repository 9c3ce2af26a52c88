//! What a table asks of its readers and writers, and which of that colfmt does.

use colfmt_common::{Error, Result};
use serde::{Deserialize, Serialize};

use super::actions::Metadata;

const READER_FEATURES: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// Beside those of readers. Some are only allowed here, and refused where a table makes use of
/// them. A change feed needs no files of its own while whole files are added and removed.
const WRITER_FEATURES: [&str; 10] = [
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "clustering",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
];

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    min_reader_version: i32,
    min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    writer_features: Option<Vec<String>>,
}

impl Protocol {
    /// The oldest that has these features of readers.
    pub fn with_features(features: Vec<String>) -> Self {
        let (min_reader_version, min_writer_version, features) = match features.is_empty() {
            true => (1, 2, None),
            false => (3, 7, Some(features)),
        };
        // From version 7 on, NOT NULL is a feature to some writers.
        let more = ["appendOnly", "invariants"].map(String::from);
        let writer_features = features.as_ref().map(|features| [features, &more[..]].concat());
        Self { min_reader_version, min_writer_version, reader_features: features, writer_features }
    }

    pub fn has_column_mapping(&self) -> bool {
        self.min_reader_version == 2
            || self.reader_features.iter().flatten().any(|name| name == "columnMapping")
    }

    pub fn has_writer_feature(&self, feature: &str) -> bool {
        self.writer_features.iter().flatten().any(|name| name == feature)
    }

    pub fn check_readable(&self, metadata: &Metadata) -> Result<()> {
        let version = self.min_reader_version;
        if !(1..=3).contains(&version) {
            return Err(cannot("read", format_args!("needs a reader of version {version}")));
        }
        check_features("read", &self.reader_features, &[])?;
        match &*metadata.format.provider {
            provider if provider.eq_ignore_ascii_case("parquet") => Ok(()),
            other => Err(cannot("read", format_args!("has files of the format {other:?}"))),
        }
    }

    /// What the table's columns ask for is checked with them.
    pub fn check_writable(&self, metadata: &Metadata) -> Result<()> {
        self.check_readable(metadata)?;
        let version = self.min_writer_version;
        if version > 7 {
            return Err(cannot("write", format_args!("needs a writer of version {version}")));
        }
        check_features("write", &self.writer_features, &WRITER_FEATURES)?;
        let mut properties = metadata.configuration.keys();
        properties.find_map(|key| key.strip_prefix("delta.constraints.")).map_or(Ok(()), |name| {
            Err(cannot("write", format_args!("has the CHECK constraint {name:?}")))
        })
    }
}

fn check_features(verb: &str, features: &Option<Vec<String>>, more: &[&str]) -> Result<()> {
    let known = [&READER_FEATURES[..], more].concat();
    let unknown = features.iter().flatten().filter(|name| !known.contains(&name.as_str()));
    let unknown: Vec<String> = unknown.map(|name| format!("{name:?}")).collect();
    match &unknown[..] {
        [] => Ok(()),
        [name] => Err(cannot(verb, format_args!("has the feature {name}"))),
        names => Err(cannot(verb, format_args!("has the features {}", names.join(", ")))),
    }
}

pub(super) fn cannot(verb: &str, reason: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("colfmt cannot {verb} this Delta Lake table, which {reason}"))
}
