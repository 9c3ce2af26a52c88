//! What a client asks for: the JSON in the command of a Flight descriptor.
//!
//! ```json
//! {"table": "staff", "columns": ["id"], "filter": "team = $team", "params": {"team": "data"}}
//! {"table": "staff", "columns": {"id": "id", "monthly": "salary / 12"}, "rows": [7, 3, 7]}
//! {"table": "staff", "filter": "id > 4", "count": true}
//! {"table": "docs", "search": {"k": 5, "vector": {"column": "embedding", "query": [0.5, 1]}}}
//! ```
//!
//! An unknown key is an error at every level, so that a mistyped filter is never passed over.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A scan, a take, a count or a search of one table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// Its name, as the server lists it.
    pub table: String,
    /// By default, the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// That of an earlier [`TableState`]. The request fails if the files have changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// By default, all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Columns>,
    /// A condition in SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// The values of the `$name`s in the filter and the columns: null, booleans, numbers, strings
    /// and lists of them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, Value>,
    /// The most rows to give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// The numbers of the rows to take, in this order and with any repeats. Those that the filter
    /// or the ranges reject are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<u64>>,
    /// Only the rows whose numbers lie in one of these `[start, end]`, each without its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_ranges: Option<Vec<(u64, u64)>>,
    /// Whether to give, in place of the rows, their number: one row with the `Int64` column `count`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub count: bool,
    /// By default, each column is as it is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strings: Option<Strings>,
    /// The columns to give as dictionaries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dictionaries: Vec<String>,
    /// Gives the best rows among those that match the filter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
}

/// What the server read: the JSON in the `app_metadata` of a `FlightInfo`. A client sends it back
/// with later requests, to stay at the same rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableState {
    /// The number of the version, for a table that has versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// Text that changes when the rows do, also if the version's number stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
}

/// A version of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a version is a number or a tag")]
pub enum Version {
    /// By its number.
    Number(u64),
    /// By its tag.
    Tag(String),
}

/// The columns of a result, in their order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Columns {
    /// A list of names; `a.b` is a field of a struct.
    Named(Vec<String>),
    /// An object, with the SQL for each name.
    Computed(Vec<(String, String)>),
}

/// The layout of strings and binary values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strings {
    /// `Utf8` and `Binary`, or their large forms.
    Offsets,
    /// `Utf8View` and `BinaryView`.
    View,
}

/// A search by a vector, by text, or by both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// The vector whose neighbours are wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<VectorSearch>,
    /// The words that are wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<TextSearch>,
    /// How many rows to find for each query; by default 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub k: Option<usize>,
    /// Whether to do without indexes.
    #[serde(skip_serializing_if = "is_false")]
    pub exact: bool,
    /// The vector's share in a hybrid search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<f32>,
    /// How many rows of each ranking a hybrid search fuses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidates: Option<usize>,
}

/// The part of a search that is by vectors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VectorSearch {
    /// The column of vectors.
    pub column: String,
    /// What to look for.
    pub query: Vectors,
    /// `l2`, `cosine` or `dot`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<String>,
    /// How many of an index's partitions to search.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probes: Option<usize>,
    /// How many times k of the rows that an index finds are measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refine: Option<usize>,
    /// How many nodes a walk through an HNSW graph keeps in view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ef: Option<usize>,
}

/// The query of a search by vectors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a query is a list of numbers, and a batch is a list of those")]
pub enum Vectors {
    /// One vector.
    One(Vec<f32>),
    /// Several, whose rows have the column `query_index`.
    Batch(Vec<Vec<f32>>),
}

/// The part of a search that is by words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextSearch {
    /// Where to look. A row has the score of its best column.
    pub columns: Vec<String>,
    /// The words.
    pub query: String,
    /// `any`, `all` or `phrase`.
    #[serde(default, rename = "match", skip_serializing_if = "Option::is_none")]
    pub matching: Option<String>,
    /// The name of a tokenizer, or its settings as JSON text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<String>,
}

fn is_false(value: &bool) -> bool {
    !value
}

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Named(names) => serializer.collect_seq(names),
            Self::Computed(pairs) => serializer.collect_map(pairs.iter().map(|it| (&it.0, &it.1))),
        }
    }
}

/// By hand, since serde_json's own map would sort the names.
impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ColumnsVisitor)
    }
}

struct ColumnsVisitor;

impl<'de> Visitor<'de> for ColumnsVisitor {
    type Value = Columns;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of names, or an object with the SQL for each name")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut names: A) -> Result<Columns, A::Error> {
        let names = std::iter::from_fn(|| names.next_element().transpose());
        names.collect::<Result<_, _>>().map(Columns::Named)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Columns, A::Error> {
        let pairs = std::iter::from_fn(|| pairs.next_entry().transpose());
        pairs.collect::<Result<_, _>>().map(Columns::Computed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn computed_columns_keep_their_order() {
        let json = r#"{"table":"t","version":"v1","columns":{"z":"a + 1","a":"b"},"rows":[7,3]}"#;
        let request: Request = serde_json::from_str(json).unwrap();
        let pairs = vec![("z".into(), "a + 1".into()), ("a".into(), "b".into())];
        assert_eq!(request.columns, Some(Columns::Computed(pairs)));
        assert_eq!(serde_json::to_string(&request).unwrap(), json);
    }

    #[test]
    fn an_unknown_key_is_refused_at_every_level() {
        for json in [
            r#"{"table":"t","typo":1}"#,
            r#"{"table":"t","search":{"typo":1}}"#,
            r#"{"table":"t","search":{"vector":{"column":"v","query":[1],"typo":1}}}"#,
            r#"{"table":"t","search":{"text":{"columns":["t"],"query":"a","typo":1}}}"#,
        ] {
            let error = serde_json::from_str::<Request>(json).unwrap_err();
            assert!(error.to_string().contains("unknown field `typo`"), "{error}");
        }
    }
}
